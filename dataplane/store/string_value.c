#include "store/string_value.h"

#include <sys/param.h>

void string_set(struct key *key, struct bytes bytes, int64_t expiry)
{
    if (entry_can_hold(key->name.length, bytes.length)) {
        bytes_copy(key_put_inline(key, TYPE_STRING, bytes.length, expiry), bytes);
        return;
    }
    key_put_rooted(key, TYPE_STRING, expiry);
    struct rope blob = rope_of_entry(&key->store->arena, key->entry);
    blob_append(&blob, bytes);
}

static void move_out_of_entry(struct key *key)
{
    struct arena *arena = &key->store->arena;
    struct bytes bytes = string_get(key).bytes;
    struct node *blob = bytes.length > 0 ? blob_create(arena, bytes) : NULL;
    key_put_rooted(key, TYPE_STRING, entry_expiry(key->entry));
    if (blob != NULL)
        node_attach(arena, key->entry, key->entry->root, blob);
}

void string_write(struct key *key, size_t offset, struct bytes bytes)
{
    if (key->entry == NULL)
        key_put_inline(key, TYPE_STRING, 0, NO_EXPIRY);
    key_changed(key);
    size_t old_length = string_get(key).bytes.length;
    size_t gap = offset - MIN(offset, old_length);
    size_t length = MAX(old_length, offset + bytes.length);

    if (!key->entry->rooted) {
        if (length == old_length || entry_can_hold(key->name.length, length)) {
            char *value = key_resize_inline(key, length);
            memset(value + old_length, 0, gap);
            memcpy(value + offset, bytes.data, bytes.length);
            return;
        }
        move_out_of_entry(key);
    }
    struct rope blob = rope_of_entry(&key->store->arena, key->entry);
    size_t overlap = bytes.length - (length - old_length - gap);
    if (overlap > 0)
        blob_overwrite(&blob, offset, (struct bytes){bytes.data, overlap});
    blob_append(&blob, (struct bytes){NULL, gap});
    blob_append(&blob, bytes_after(bytes, overlap));
}
