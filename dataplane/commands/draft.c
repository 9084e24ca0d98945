#include "commands/draft.h"

#include "commands/collection_key.h"
#include "store/quota.h"

// More than a short element can take, even if it changes the encoding. Saves working that out.
#define AMPLE_FOR_SHORT_PUT ((size_t)1 << 20)

struct draft draft_start(struct call *call, const struct key *key)
{
    struct store *store = key->store;
    return (struct draft){call, store,
                          keyspace_room(call_keyspace_in(call, store), 1, key->name.length, 0),
                          store->arena.free_page_count, .root = 0};
}

static void abandon(struct draft *draft)
{
    node_discard(&draft->store->arena, draft->root);
    draft->root = 0;
}

bool draft_reserve(struct draft *draft, size_t bytes)
{
    bytes += draft->entry_room;
    if (LIKELY(call_reserve(draft->call, draft->store, bytes)))
        return true;
    // The next run gets further by a fixed ratio, so all runs together take linear time.
    size_t taken = draft->free_pages - MIN(draft->store->arena.free_page_count, draft->free_pages);
    call_reserve(draft->call, draft->store, bytes + taken * ARENA_PAGE_SIZE * 5 / 4);
    abandon(draft);
    return false;
}

bool draft_reserve_put(struct draft *draft, const struct collection *collection, size_t name_length,
                       size_t value_length)
{
    if (LIKELY(call_check_count(draft->call, collection_count(collection) + 1)))
        return (name_length + value_length <= TREE_CELL_INLINE &&
                arena_reserve(&draft->store->arena, draft->entry_room + AMPLE_FOR_SHORT_PUT)) ||
               draft_reserve(draft,
                             collection_room(collection, tree_load_of(name_length, value_length)));
    abandon(draft);
    return false;
}

bool draft_reserve_member(struct draft *draft, size_t name_length)
{
    return draft_reserve(
        draft, tree_room(&draft->store->arena, draft->root, tree_load_of(name_length, 0)));
}

void draft_forecast(const struct draft *draft, size_t tree_bytes, size_t reply_bytes)
{
    struct call *call = draft->call;
    size_t capacity = arena_capacity(&draft->store->arena);
    size_t reply_pages = buffer_pages_for(reply_bytes);
    // Pages that an earlier run was given for its reply must not count twice.
    size_t new_pages = reply_pages - MIN(call->reply.queue->pool->free_page_count, reply_pages);
    size_t bytes =
        tree_bytes + new_pages * CHUNK_PAGE_SIZE + draft->entry_room + STORE_SHRINK_MARGIN;
    // Buffers may take half of a store, and others hold some.
    bool is_too_long = reply_pages * CHUNK_PAGE_SIZE > capacity / 2 - capacity / 16;
    call->forecast =
        (struct forecast){call_keyspace_in(call, draft->store), is_too_long ? capacity : bytes};
}

// Only now is the result's size known. Where keys are not evicted, an excess would stay.
static bool fits_quota(const struct draft *draft, const struct key *key)
{
    struct keyspace *keyspace = key->keyspace;
    if (keyspace->quota.limit == 0 || draft->root == 0 || draft->call->server->settings->evict ||
        quota_holds(keyspace, 0))
        return true;
    return key->entry != NULL && quota_holds(keyspace, store_entry_size(key->store, key->entry));
}

void draft_store(struct draft *draft, struct key *key, enum value_type type)
{
    if (!fits_quota(draft, key)) {
        draft->call->server->tenants.all[key->keyspace->tenant].refused++;
        abandon(draft);
        call_fail(draft->call, ERROR_NO_MEMORY);
        return;
    }
    struct arena *arena = &draft->store->arena;
    struct collection collection = draft_collection(draft, type);
    reply_integer(&draft->call->reply, (int64_t)collection_count(&collection));
    if (draft->root != 0) {
        key_put_rooted(key, type, NO_EXPIRY);
        node_attach(arena, key->entry, key->entry->root, node_at(arena, draft->root));
    } else if (key->entry != NULL) {
        key_remove(key);
    }
    draft->root = 0;
}
