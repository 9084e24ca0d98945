#include "control/cluster/records.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "api/json_field.h"
#include "control/daemon/control.h"

static const char *const wish_words[] = {[WISH_SERVE] = "serve", [WISH_DRAIN] = "drain"};

json_t *json_id(uint64_t id)
{
    return json_sprintf("%016" PRIx64, id);
}

uint64_t json_id_value(json_t *text)
{
    return strtoull(json_string_value(text) ?: "", NULL, 16);
}

uint64_t json_count(json_t *object, const char *field)
{
    return (uint64_t)MAX(field_integer(object, field), 0);
}

bool box_record_has_ended(const struct box_record *record, uint64_t incarnation)
{
    for (unsigned i = 0; i < BOX_MAX_ENDED; i++) {
        if (record->ended[i] == incarnation)
            return true;
    }
    return false;
}

void box_record_add_ended(struct box_record *record, uint64_t incarnation)
{
    unsigned at = 0;
    while (at < BOX_MAX_ENDED && record->ended[at] != 0 && record->ended[at] != incarnation)
        at++;
    if (at < BOX_MAX_ENDED)
        record->ended[at] = incarnation;
}

json_t *box_record_to_json(const struct box_record *record, bool is_live)
{
    char address[ENDPOINT_MAX_TEXT];
    endpoint_format(&record->member.endpoint, address);
    json_t *ended = json_array();
    for (unsigned i = 0; i < BOX_MAX_ENDED && record->ended[i] != 0; i++)
        json_array_append_new(ended, json_id(record->ended[i]));
    json_t *json =
        json_pack("{s:i, s:s, s:s, s:s, s:o, s:s, s:s, s:I, s:i, s:o}", "format", RECORD_FORMAT,
                  "box", record->id, "role", record->role == ROLE_PROXY ? "proxy" : "node",
                  "version", record->version, "incarnation", json_id(record->member.incarnation),
                  "address", address, "domain", record->domain, "capacity",
                  (json_int_t)record->capacity, "copies", record->copies, "ended", ended);
    if (!is_live)
        return json;
    json_object_update_new(
        json, json_pack("{s:b, s:I, s:I, s:I, s:I}", "answers", record->answers, "epoch",
                        (json_int_t)record->epoch, "serial", (json_int_t)record->serial, "used",
                        (json_int_t)record->used, "room", (json_int_t)record->room));
    if (record->report != NULL && record->answers) {
        struct bytes encoded = node_report_encode(record->report);
        json_object_set_new(json, "report", json_base64(encoded));
        free((char *)encoded.data);
    }
    return json;
}

static bool copy_name(char *to, size_t size, const char *name)
{
    return cluster_name_is_valid(name) && (size_t)snprintf(to, size, "%s", name) < size;
}

// A host's name would need a lookup, which blocks.
static bool is_numeric(const char *address)
{
    return strspn(address, address[0] == '[' ? "[]0123456789abcdef.:" : "0123456789.:") ==
           strlen(address);
}

static bool box_record_read(struct box_record *record, const char *name, json_t *json)
{
    struct failure failure;
    *record = (struct box_record){
        .role = strcmp(field_text(json, "role"), "node") == 0 ? ROLE_NODE : ROLE_PROXY,
        .member.incarnation = json_id_value(json_object_get(json, "incarnation")),
        .capacity = json_count(json, "capacity"),
        .copies = (unsigned)MIN(MAX(json_count(json, "copies"), 1), CLUSTER_MAX_COPIES),
        .answers = json_is_true(json_object_get(json, "answers")),
        .epoch = json_count(json, "epoch"),
        .serial = json_count(json, "serial"),
        .used = json_count(json, "used"),
        .room = json_count(json, "room"),
    };
    for (unsigned i = 0; i < BOX_MAX_ENDED; i++)
        record->ended[i] = json_id_value(json_array_get(json_object_get(json, "ended"), i));
    copy_name(record->version, sizeof(record->version), field_text(json, "version"));
    const char *address = field_text(json, "address");
    if (json_count(json, "format") != RECORD_FORMAT || record->member.incarnation == 0 ||
        !copy_name(record->member.name, sizeof(record->member.name), name) ||
        !copy_name(record->id, sizeof(record->id), field_text(json, "box")) ||
        !copy_name(record->domain, sizeof(record->domain), field_text(json, "domain")) ||
        !is_numeric(address) || !endpoint_parse(address, 0, &record->member.endpoint, &failure))
        return false;
    struct bytes encoded = json_base64_value(json_object_get(json, "report"));
    record->report = node_report_decode(encoded, &failure);
    free((char *)encoded.data);
    return true;
}

static void box_record_free(void *record)
{
    free(((struct box_record *)record)->report);
    free(record);
}

const struct box_record *entry_box(struct snapshot_entry *entry)
{
    if (entry == NULL || entry->parsed != NULL)
        return entry != NULL ? entry->parsed : NULL;
    json_t *json = json_loadb(entry->value.data, entry->value.length, 0, NULL);
    struct box_record *record = control_allocate(sizeof(*record));
    entry->free_parsed = box_record_free;
    if (box_record_read(record, strrchr(entry->key, '/') + 1, json))
        entry->parsed = record;
    else
        free(record);
    json_decref(json);
    return entry->parsed;
}

static void release_json(void *json)
{
    json_decref(json);
}

json_t *entry_json(struct snapshot_entry *entry)
{
    if (entry == NULL)
        return NULL;
    entry->free_parsed = release_json;
    if (entry->parsed == NULL)
        entry->parsed = json_loadb(entry->value.data, entry->value.length, 0, NULL);
    return entry->parsed;
}

json_t *shared_copy(json_t *shared)
{
    if (shared != NULL)
        return json_deep_copy(shared);
    return json_pack("{s:i, s:i, s:i, s:b, s:{}, s:[], s:{}}", "format", RECORD_FORMAT, "serial", 0,
                     "copies", 0, "paused", false, "nodes", "removed", "tenants");
}

uint64_t shared_serial(json_t *shared)
{
    return json_count(shared, "serial");
}

unsigned shared_copies(json_t *shared)
{
    return (unsigned)MIN(json_count(shared, "copies"), CLUSTER_MAX_COPIES);
}

enum wish shared_wish(json_t *shared, const char *name)
{
    const char *word = field_text(json_object_get(shared, "nodes"), name);
    return word[0] == '\0'                             ? WISH_NONE
           : strcmp(word, wish_words[WISH_DRAIN]) == 0 ? WISH_DRAIN
                                                       : WISH_SERVE;
}

void shared_set_wish(json_t *shared, const char *name, enum wish wish)
{
    json_t *nodes = json_object_get(shared, "nodes");
    if (wish == WISH_NONE)
        json_object_del(nodes, name);
    else
        json_object_set_new(nodes, name, json_string(wish_words[wish]));
}

bool shared_is_removed(json_t *shared, uint64_t incarnation)
{
    json_t *removed = json_object_get(shared, "removed");
    for (size_t i = 0; i < json_array_size(removed); i++) {
        if (json_id_value(json_array_get(removed, i)) == incarnation)
            return true;
    }
    return false;
}

static bool shared_check(json_t *shared, struct failure *failure)
{
    uint64_t format = json_count(shared, "format");
    if (format > RECORD_FORMAT)
        return fail_with(failure,
                         "the cluster's state in etcd has format %" PRIu64
                         ", and this release reads up to %d; upgrade Shrike on this box",
                         format, RECORD_FORMAT);
    return (format != 0 && shared_serial(shared) != 0 &&
            json_is_object(json_object_get(shared, "nodes")) &&
            json_is_array(json_object_get(shared, "removed")) &&
            json_is_object(json_object_get(shared, "tenants"))) ||
           fail_with(failure,
                     KEY_SHARED " in etcd is damaged; delete it, and the boxes put theirs back");
}

static bool map_parse(struct snapshot_entry *entry, struct failure *failure)
{
    if (entry->parsed != NULL)
        return true;
    struct cluster_map *map = control_allocate(sizeof(*map));
    struct failure cause;
    if (!cluster_map_decode(entry->value, map, &cause)) {
        free(map);
        return fail_with(failure, KEY_MAP " in etcd: %s", cause.text);
    }
    entry->parsed = map;
    entry->free_parsed = free;
    return true;
}

bool cluster_state_read(struct cluster_state *state, const struct snapshot *snapshot,
                        struct failure *failure)
{
    struct snapshot_entry *map = snapshot_find(snapshot, KEY_MAP);
    struct snapshot_entry *shared = snapshot_find(snapshot, KEY_SHARED);
    const struct snapshot_entry *leader = snapshot_find(snapshot, KEY_LEADER);
    *state = (struct cluster_state){0};
    if ((shared != NULL && !shared_check(entry_json(shared), failure)) ||
        (map != NULL && !map_parse(map, failure)))
        return false;
    state->map = map != NULL ? map->parsed : NULL;
    state->shared = entry_json(shared);
    if (leader != NULL)
        state->leader = cluster_name_is_valid(leader->value.data) ? leader->value.data : "unknown";
    return true;
}
