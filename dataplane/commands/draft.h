// A collection that is built apart from any key. It can be thrown away at any point, so it reserves
// a step at a time, and asks for about as much memory as it really takes.
#pragma once

#include "commands/call.h"
#include "store/collection.h"

struct draft {
    struct call *call;
    struct store *store;
    size_t entry_room;
    uint32_t free_pages; // at the start
    arena_ref root;
};

// Only the key's store and name count.
struct draft draft_start(struct call *call, const struct key *key);

static inline struct collection draft_collection(struct draft *draft, enum value_type type)
{
    return collection_at(draft->store, type, &draft->root, 0);
}

// Another tree in the draft's store, in ENCODING_HASHED. The caller discards it.
static inline struct collection draft_hashed(const struct draft *draft, enum value_type type,
                                             arena_ref *root)
{
    struct collection collection = collection_at(draft->store, type, root, 0);
    collection.tree.tag = ENCODING_HASHED;
    return collection;
}

// These reserve for the next step, and for the key. After false the draft is gone, and the call has
// to return.
bool draft_reserve(struct draft *draft, size_t bytes);
// To put one element in a collection of the draft's store.
bool draft_reserve_put(struct draft *draft, const struct collection *collection, size_t name_length,
                       size_t value_length);
// To put one member in the draft, a sorted set that is not finished.
bool draft_reserve_member(struct draft *draft, size_t name_length);

// Whether the call will be run again once memory is found, which may cost other keys.
static inline bool draft_may_cost_keys(const struct draft *draft)
{
    const struct call *call = draft->call;
    return call->server->settings->evict &&
           (call->short_stores != 0 || (call->reply.overflowed && call->supply != NULL));
}

// After that, tells what the whole of the trees and of the reply may take. Nothing is evicted
// unless they would fit, so a result that is too large is refused with no key lost.
void draft_forecast(const struct draft *draft, size_t tree_bytes, size_t reply_bytes);

// Replaces the key, and replies with the count; or with OOM, if the tenant's quota has no room.
void draft_store(struct draft *draft, struct key *key, enum value_type type);
