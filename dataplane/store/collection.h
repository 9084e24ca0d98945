// BTrees, hashes, sets and sorted sets: each is a B+tree, keyed in one of a few ways.
// Small ones keep the order that Redis gives them, within Redis's default limits. A collection
// that outgrows its encoding takes another, once and for good.
#pragma once

#include "base/decimal.h"
#include "store/store.h"
#include "store/tree.h"

#define SMALL_MAX_LENGTH 64
#define SMALL_MAX_FIELDS 512  // of a hash, or a set of integers
#define SMALL_MAX_MEMBERS 128 // of other sets and sorted sets
#define COLLECTION_MAX_COUNT INT32_MAX

enum encoding {
    ENCODING_ORDERED,  // by name: a BTree
    ENCODING_LISTED,   // in order of arrival, and searched from end to end
    ENCODING_INTEGERS, // by number, with no name
    ENCODING_HASHED,   // by a 32-bit hash of the name, which is also the cursor of a scan
    ENCODING_SCORED,   // by score and name: see zset.h
    ENCODING_INDEXED,  // not a tree, but the node above the two trees of a large sorted set
};

struct collection {
    struct tree tree; // its tag is the encoding
    enum value_type type;
    uint64_t seed;
    struct node *pair; // the node of ENCODING_INDEXED, if there is one
};

// The collection under `root`, which is in `owner`, or in no piece if that is 0.
ALWAYS_INLINE struct collection collection_at(struct store *store, enum value_type type,
                                              arena_ref *root, arena_ref owner)
{
    struct arena *arena = &store->arena;
    struct collection collection = {{{arena, root, owner}, 0}, type, store->seed, NULL};
    if (*root != 0)
        collection.tree.tag = tree_node_tag(node_at(arena, *root));
    else
        collection.tree.tag = type == TYPE_BTREE  ? ENCODING_ORDERED
                              : type == TYPE_HASH ? ENCODING_LISTED
                              : type == TYPE_SET  ? ENCODING_INTEGERS
                                                  : ENCODING_SCORED;
    if (collection.tree.tag == ENCODING_INDEXED) {
        collection.pair = node_at(arena, *root);
        CHECK(collection.pair != NULL);
        collection.tree = (struct tree){{arena, collection.pair->link, *root}, ENCODING_SCORED};
    }
    return collection;
}

// The key exists. Anything that renews its entry, such as a new TTL, spoils the result.
ALWAYS_INLINE struct collection collection_of_key(const struct key *key)
{
    return collection_at(key->store, key->entry->type, key->entry->root,
                         arena_ref_of(&key->store->arena, key->entry));
}

static inline size_t collection_count(const struct collection *collection)
{
    return tree_count(&collection->tree);
}

static inline size_t encoding_lead_length(enum encoding encoding)
{
    return encoding == ENCODING_HASHED                                    ? sizeof(uint32_t)
           : encoding == ENCODING_INTEGERS || encoding == ENCODING_SCORED ? sizeof(uint64_t)
                                                                          : 0;
}

static inline int64_t cell_integer(const struct cell *cell)
{
    return (int64_t)(cell_lead(cell) ^ UINT64_C(1) << 63);
}

// The key to search for a name with. False if that encoding cannot hold the name.
bool encoding_key(enum encoding encoding, uint64_t seed, struct value name, struct tree_key *key);

// What OBJECT ENCODING calls the collection that a key holds.
const char *collection_encoding_name(const struct key *key);

// The name in a cell of this collection. It may point into `room`.
struct value collection_name(const struct collection *collection, const struct cell *cell,
                             struct tree_key *room);

// Where a name is, or would go.
struct lookup {
    struct value name;
    struct rope_place place;
    bool found;
    bool fits; // the encoding can hold the name
    struct tree_key key;
};

// Of sorted sets, these three serve only the index: see zset.h.
bool collection_find(const struct collection *collection, struct value name, struct lookup *lookup);
// Adds the name of a lookup that is still fresh, or replaces its value.
void collection_put(struct collection *collection, struct lookup *lookup, struct bytes value);
bool collection_remove(const struct collection *collection, struct value name);

// What to reserve to put that load, which covers a change of encoding too.
size_t collection_room(const struct collection *collection, struct tree_load load);

// One step of a scan in ENCODING_HASHED: about `count` cells from the cursor on. Cells that share a
// hash are never parted, so a name that stays in the collection is met exactly once.
struct scan_step {
    struct rope_place gap;
    size_t count;
    uint64_t cursor; // the next one; 0 at the end
};

struct scan_step collection_scan(const struct collection *collection, uint64_t cursor,
                                 size_t count);

void collection_check(const struct collection *collection);
