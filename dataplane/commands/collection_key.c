#include "commands/collection_key.h"

#include "commands/ttl.h"

bool collection_key_reserve(struct call *call, const struct key *key, enum value_type type,
                            struct tree_load load)
{
    arena_ref no_root = 0;
    struct collection collection = collection_or_empty(key, type, &no_root);
    if (UNLIKELY(collection_count(&collection) + load.count > COLLECTION_MAX_COUNT)) {
        reply_error(&call->reply, "ERR a key holds %d elements at most", COLLECTION_MAX_COUNT);
        return false;
    }
    return call_reserve(call, key->store,
                        collection_room(&collection, load) +
                            store_room(key->store, 1, key->name.length, 0));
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
    if (collection.type == TYPE_ZSET)
        zset_remove_range(&collection, range.first, range.count);
    else
        tree_remove_range(&collection.tree, range.first, range.count);
    collection_key_shrunk(key);
}

void load_add_names(struct tree_load *load, const struct collection *collection,
                    struct rope_place gap, size_t count)
{
    for (struct tree_walk walk = tree_walk_from(&collection->tree, gap); count > 0; count--) {
        struct cell cell = tree_walk_next(&walk, RIGHT);
        size_t length = cell_key_length(&cell) - encoding_lead_length(collection->tree.tag);
        if (cell.name_blob != 0)
            length = value_of_blob(collection->tree.rope.arena, cell.name_blob).bytes.length;
        tree_load_add(load, collection->tree.tag == ENCODING_INTEGERS ? DECIMAL_MAX_LENGTH : length,
                      0);
    }
}

void collection_key_store(struct call *call, struct key *key, enum value_type type, arena_ref root)
{
    struct arena *arena = &key->store->arena;
    struct collection collection = collection_at(key->store, type, &root, 0);
    reply_integer(&call->reply, (int64_t)collection_count(&collection));
    if (root != 0) {
        key_put_rooted(key, type, NO_EXPIRY);
        node_attach(arena, key->entry, key->entry->root, node_at(arena, root));
    } else if (key->entry != NULL) {
        key_remove(key);
    }
}

bool call_write_fields(struct call *call, struct field_write write, size_t *added)
{
    struct key key;
    if ((call->argc - write.first) % 2 != 0)
        return call_fail_arity(call);
    if (!call_typed_key(call, KEY_WRITE, write.type, &key))
        return false;
    struct tree_load load = {0};
    for (size_t i = write.first; i < call->argc; i += 2)
        tree_load_add(&load, call->argv[i].length, call->argv[i + 1].length);
    if (!collection_key_reserve(call, &key, write.type, load))
        return false;

    struct collection collection = collection_key_open(&key, write.type);
    *added = 0;
    for (size_t i = write.first; i < call->argc; i += 2) {
        struct lookup lookup;
        *added += !collection_find(&collection, call_value(call, i), &lookup);
        if (!lookup.found || !write.keeps_old)
            collection_put(&collection, &lookup, call->argv[i + 1]);
    }
    if (write.keeps_old && *added == 0)
        return true;
    if (write.expiry != NO_EXPIRY)
        key_set_expiry(&key, write.expiry);
    key_changed(&key);
    return true;
}

void serve_write(struct call *call, enum value_type type)
{
    size_t added = 0;
    if (call_write_fields(call, (struct field_write){type, 2, false, NO_EXPIRY}, &added))
        reply_integer(&call->reply, (int64_t)added);
}

void serve_write_with_ttl(struct call *call, enum value_type type, bool keeps_old)
{
    struct field_write write = {type, 3, keeps_old, NO_EXPIRY};
    size_t added;
    if (call_optional_ttl(call, 2, TTL_MILLISECONDS, &write.expiry) &&
        call_write_fields(call, write, &added))
        reply_ok(&call->reply);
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
