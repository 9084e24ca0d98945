#include "commands/collection_key.h"

bool collection_key_reserve(struct call *call, const struct key *key, enum value_type type,
                            struct tree_load load)
{
    arena_ref no_root = 0;
    struct collection collection = collection_or_empty(key, type, &no_root);
    return call_check_count(call, collection_count(&collection) + load.count) &&
           call_reserve(call, key->store,
                        collection_room(&collection, load) +
                            keyspace_room(key->keyspace, 1, key->name.length, 0));
}

struct collection collection_key_open(struct key *key, enum value_type type)
{
    if (key->entry == NULL)
        key_put_rooted(key, type, NO_EXPIRY);
    return collection_of_key(key);
}

void collection_key_shrunk(struct key *key)
{
    struct collection collection = collection_of_key(key);
    if (collection_count(&collection) == 0) {
        key_remove(key);
    } else {
        tree_shrink(&collection.tree);
        key_changed(key);
    }
}

void collection_key_remove_range(struct key *key, struct index_range range)
{
    if (range.count == 0)
        return;
    struct collection collection = collection_of_key(key);
    if (range.count == collection_count(&collection)) {
        key_remove(key);
        return;
    }
    if (key->store->observer != NULL)
        key->store->observer->cut(key->store->observer, range.first, range.count);
    if (collection.type == TYPE_ZSET)
        zset_remove_range(&collection, range.first, range.count);
    else
        tree_remove_range(&collection.tree, range.first, range.count);
    collection_key_shrunk(key);
}

void serve_count(struct call *call, enum value_type type)
{
    struct key key;
    if (!call_typed_key(call, KEY_READ, type, &key))
        return;
    arena_ref no_root = 0;
    struct collection collection = collection_or_empty(&key, type, &no_root);
    reply_integer(&call->reply, (int64_t)collection_count(&collection));
}

void serve_remove(struct call *call, enum value_type type)
{
    struct key key;
    if (!call_typed_key(call, KEY_WRITE, type, &key))
        return;
    int64_t removed = 0;
    if (key.entry != NULL) {
        struct collection collection = collection_of_key(&key);
        for (size_t i = 2; i < call->argc; i++)
            removed += type == TYPE_ZSET ? zset_remove(&collection, call_value(call, i))
                                         : collection_remove(&collection, call_value(call, i));
    }
    if (removed > 0)
        collection_key_shrunk(&key);
    reply_integer(&call->reply, removed);
}

bool collection_key_get(const struct key *key, struct bytes name, struct value *value)
{
    if (key->entry == NULL)
        return false;
    struct collection collection = collection_of_key(key);
    struct lookup lookup;
    if (!collection_find(&collection, value_of_bytes(name), &lookup))
        return false;
    struct cell cell = tree_cell(lookup.place);
    *value = cell_value(&key->store->arena, &cell);
    return true;
}

void reply_field(struct reply *reply, const struct key *key, struct bytes name)
{
    struct value value;
    if (collection_key_get(key, name, &value))
        reply_value(reply, value);
    else
        reply_null(reply);
}

void serve_get(struct call *call, enum value_type type)
{
    struct key key;
    if (call_typed_key(call, KEY_READ, type, &key))
        reply_field(&call->reply, &key, call->argv[2]);
}

void serve_contains(struct call *call, enum value_type type)
{
    struct key key;
    struct value value;
    if (call_typed_key(call, KEY_READ, type, &key))
        reply_integer(&call->reply, collection_key_get(&key, call->argv[2], &value));
}
