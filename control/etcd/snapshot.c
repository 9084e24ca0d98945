#include "control/etcd/snapshot.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/compiler.h"

static void entry_release(struct snapshot_entry *entry)
{
    if (entry->parsed != NULL)
        entry->free_parsed(entry->parsed);
    // The analyzer does not see that `change` moves a released entry out of the array.
    free(entry->key);                // NOLINT(clang-analyzer-unix.Malloc)
    free((char *)entry->value.data); // NOLINT(clang-analyzer-unix.Malloc)
}

void snapshot_clear(struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->count; i++)
        entry_release(&snapshot->entries[i]);
    free(snapshot->entries);
    *snapshot = (struct snapshot){.prefix = snapshot->prefix};
}

static size_t position_of(const struct snapshot *snapshot, const char *key)
{
    size_t low = 0;
    for (size_t high = snapshot->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (strcmp(snapshot->entries[middle].key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct snapshot_entry *snapshot_find(const struct snapshot *snapshot, const char *key)
{
    size_t at = position_of(snapshot, key);
    bool exists = at < snapshot->count && strcmp(snapshot->entries[at].key, key) == 0;
    return exists ? &snapshot->entries[at] : NULL;
}

struct snapshot_entry *snapshot_next(const struct snapshot *snapshot, const char *folder,
                                     struct snapshot_entry *previous)
{
    size_t at =
        previous ? (size_t)(previous - snapshot->entries) + 1 : position_of(snapshot, folder);
    bool exists =
        at < snapshot->count && strncmp(snapshot->entries[at].key, folder, strlen(folder)) == 0;
    return exists ? &snapshot->entries[at] : NULL;
}

static struct snapshot_entry *insert(struct snapshot *snapshot, const char *key)
{
    if (snapshot->count == snapshot->room) {
        snapshot->room = 2 * snapshot->room + 16;
        snapshot->entries =
            reallocarray(snapshot->entries, snapshot->room, sizeof(*snapshot->entries));
        CHECK(snapshot->entries != NULL);
    }
    size_t at = position_of(snapshot, key);
    struct snapshot_entry *entry = &snapshot->entries[at];
    memmove(entry + 1, entry, (snapshot->count++ - at) * sizeof(*entry));
    return entry;
}

static void change(struct snapshot *snapshot, json_t *pair, bool deletes)
{
    struct bytes full_key = json_base64_value(json_object_get(pair, "key"));
    char *key = (char *)full_key.data;
    size_t skipped = MIN(strlen(snapshot->prefix), full_key.length);
    memmove(key, key + skipped, full_key.length - skipped + 1);
    struct snapshot_entry *entry = snapshot_find(snapshot, key);
    if (entry != NULL)
        entry_release(entry);
    if (!deletes) {
        *(entry ?: insert(snapshot, key)) = (struct snapshot_entry){
            .key = key,
            .value = json_base64_value(json_object_get(pair, "value")),
            .revision = etcd_number(pair, "mod_revision"),
            .lease = etcd_number(pair, "lease"),
        };
        return;
    }
    if (entry != NULL)
        memmove(entry, entry + 1,
                (size_t)(&snapshot->entries[--snapshot->count] - entry) * sizeof(*entry));
    free(key);
}

void snapshot_add_range(struct snapshot *snapshot, json_t *reply)
{
    json_t *pairs = json_object_get(reply, "kvs");
    for (size_t i = 0; i < json_array_size(pairs); i++)
        change(snapshot, json_array_get(pairs, i), false);
    snapshot->revision = etcd_revision(reply);
}

void snapshot_apply(struct snapshot *snapshot, json_t *message)
{
    json_t *events = json_object_get(message, "events");
    for (size_t i = 0; i < json_array_size(events); i++) {
        json_t *event = json_array_get(events, i);
        json_t *pair = json_object_get(event, "kv");
        const char *type = json_string_value(json_object_get(event, "type"));
        change(snapshot, pair, type != NULL && strcmp(type, "DELETE") == 0);
        snapshot->revision = etcd_number(pair, "mod_revision");
    }
}
