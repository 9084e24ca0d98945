#include "commands/collection_write.h"

#include "commands/ttl.h"

// A worst case below this is not worth a draft.
#define DRAFT_MIN_ROOM ((size_t)1 << 20)

// Given that the worst case is not free. Blobs take what they reserve, in a draft too.
static NEVER_INLINE bool prefers_draft(const struct key *key, enum value_type type,
                                       struct tree_load load, size_t *copy_size)
{
    arena_ref no_root = 0;
    struct collection collection = collection_or_empty(key, type, &no_root);
    load.blob_bytes = 0;
    size_t room = collection_room(&collection, load);
    if (room < DRAFT_MIN_ROOM)
        return false;
    *copy_size =
        node_tree_size_up_to(&key->store->arena, key->entry ? *key->entry->root : 0, room / 2);
    return *copy_size <= room / 2;
}

bool collection_write_start(struct collection_write *write, struct call *call, struct key *key,
                            enum value_type type, struct tree_load load)
{
    write->is_draft = false;
    if (LIKELY(collection_key_reserve(call, key, type, load))) {
        write->collection = collection_key_open(key, type);
        return true;
    }
    size_t copy_size;
    if (call->short_stores == 0 || !prefers_draft(key, type, load, &copy_size))
        return false;
    call->short_stores = 0;
    call->wanted_growth = 0;
    write->is_draft = true;
    write->draft = draft_start(call, key);
    if (!draft_reserve(&write->draft, copy_size))
        return false;
    struct arena *arena = &key->store->arena;
    if (key->entry != NULL)
        write->draft.root = arena_ref_of(arena, node_tree_copy(arena, arena, *key->entry->root));
    write->collection = draft_collection(&write->draft, type);
    return true;
}

void collection_write_end(struct collection_write *write, struct key *key, bool has_changed)
{
    if (UNLIKELY(write->is_draft)) {
        struct arena *arena = &key->store->arena;
        collection_key_open(key, write->collection.type);
        node_discard(arena, *key->entry->root);
        node_attach(arena, key->entry, key->entry->root, node_at(arena, write->draft.root));
    }
    if (has_changed)
        key_changed(key);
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
    struct collection_write target;
    if (!collection_write_start(&target, call, &key, write.type, load))
        return false;

    *added = 0;
    for (size_t i = write.first; i < call->argc; i += 2) {
        if (!collection_write_step(&target, call->argv[i].length, call->argv[i + 1].length))
            return false;
        struct lookup lookup;
        *added += !collection_find(&target.collection, call_value(call, i), &lookup);
        if (!lookup.found || !write.keeps_old)
            collection_put(&target.collection, &lookup, call->argv[i + 1]);
    }
    bool has_changed = !write.keeps_old || *added > 0;
    collection_write_end(&target, &key, has_changed);
    if (has_changed && write.expiry != NO_EXPIRY)
        key_set_expiry(&key, write.expiry);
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
