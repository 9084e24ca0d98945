#include "store/zset.h"

// The most cells that one command takes out of an index, and puts in a new one.
#define UNINDEX_LIMIT 1024
#define REINDEX_LIMIT 8192
// A write's sweep ends after meeting so many members, or so many stale cells.
#define SWEPT_MEMBERS 2
#define SWEPT_STALE 32

static void member_key(double score, struct value name, struct tree_key *key)
{
    tree_key_set(key, score_lead(score), sizeof(uint64_t), name);
}

static bool seek_member(const struct collection *zset, double score, struct value name,
                        struct rope_place *place)
{
    struct tree_key key;
    member_key(score, name, &key);
    return tree_seek(&zset->tree, &key, place);
}

static bool has_stale_cells(const struct collection *zset)
{
    struct collection index = zset_index(zset);
    return collection_count(&index) > collection_count(zset);
}

bool zset_confirm(const struct collection *zset, const struct cell *cell, double *score)
{
    memcpy(score, cell->value, sizeof(*score));
    if (LIKELY(!has_stale_cells(zset)))
        return true;
    struct collection index = zset_index(zset);
    struct tree_key room;
    struct rope_place place;
    return seek_member(zset, *score, collection_name(&index, cell, &room), &place);
}

bool zset_find(const struct collection *zset, struct value name, struct member *member)
{
    struct collection searched = zset->pair ? zset_index(zset) : *zset;
    member->found = collection_find(&searched, name, &member->lookup);
    if (!member->found)
        return false;
    struct cell cell = tree_cell(member->lookup.place);
    if (zset->pair != NULL)
        member->found = zset_confirm(zset, &cell, &member->score);
    else
        member->score = cell_score(&cell);
    return member->found;
}

static struct rope_place place_of(const struct collection *zset, const struct member *member)
{
    struct rope_place place = member->lookup.place;
    if (zset->pair != NULL)
        seek_member(zset, member->score, member->lookup.name, &place);
    return place;
}

size_t zset_rank(const struct collection *zset, const struct member *member)
{
    return tree_rank(&zset->tree, place_of(zset, member));
}

static struct bytes score_bytes(const double *score)
{
    return (struct bytes){(const char *)score, sizeof(*score)};
}

void zset_index_put(struct collection *index, struct value name, double score)
{
    struct lookup lookup;
    collection_find(index, name, &lookup);
    collection_put(index, &lookup, score_bytes(&score));
}

// The index is empty.
static void fill_index(const struct collection *zset)
{
    size_t count = collection_count(zset);
    if (count == 0)
        return;
    struct collection index = zset_index(zset);
    struct tree_walk walk = tree_walk_from(&zset->tree, tree_gap(&zset->tree, 0));
    for (; count > 0; count--) {
        struct cell cell = tree_walk_next(&walk, RIGHT);
        struct tree_key room;
        zset_index_put(&index, collection_name(zset, &cell, &room), cell_score(&cell));
    }
}

static NEVER_INLINE void add_index(struct collection *zset, arena_ref index)
{
    struct rope *rope = &zset->tree.rope;
    struct node *pair = node_create(rope->arena, sizeof(*pair) + 2 * sizeof(arena_ref));
    *pair = (struct node){.parent = rope->owner, .links = 2, .format = ENCODING_INDEXED};
    pair->link[0] = *rope->root;
    pair->link[1] = index;
    node_adopt(rope->arena, pair, 0, 2);
    *rope->root = arena_ref_of(rope->arena, pair);
    *rope = (struct rope){rope->arena, pair->link, *rope->root};
    zset->pair = pair;
    if (index == 0)
        fill_index(zset);
}

static void insert_member(const struct collection *zset, struct value name, double score)
{
    struct tree_key key;
    member_key(score, name, &key);
    tree_insert(&zset->tree, tree_bound(&zset->tree, &key, LEFT), &key, BYTES(""));
}

static bool outgrows_small(const struct collection *zset, struct value new_name)
{
    return zset->pair == NULL && (new_name.bytes.length > SMALL_MAX_LENGTH ||
                                  collection_count(zset) == SMALL_MAX_MEMBERS);
}

void zset_insert(const struct collection *zset, struct value name, double score)
{
    struct tree_key key;
    member_key(score, name, &key);
    struct rope_place gap = tree_gap(&zset->tree, collection_count(zset));
    if (UNLIKELY(!tree_is_below(&zset->tree, gap, &key)))
        gap = tree_bound(&zset->tree, &key, LEFT);
    tree_insert(&zset->tree, gap, &key, BYTES(""));
}

bool zset_needs_index(const struct collection *zset)
{
    size_t count = collection_count(zset);
    bool is_small = count <= SMALL_MAX_MEMBERS;
    for (size_t rank = 0; is_small && rank < count; rank++) {
        struct cell cell = tree_cell(tree_gap(&zset->tree, rank));
        is_small = cell_key_length(&cell) <= sizeof(uint64_t) + SMALL_MAX_LENGTH;
    }
    return !is_small;
}

void zset_finish(struct collection *zset, arena_ref index)
{
    if (zset_needs_index(zset))
        add_index(zset, index);
    else
        node_discard(zset->tree.rope.arena, index);
}

static void sweep(const struct collection *zset)
{
    if (zset->pair == NULL)
        return;
    struct collection index = zset_index(zset);
    uint32_t *rank = &zset->pair->weight;
    for (size_t members = 0, stale = 0;
         members < SWEPT_MEMBERS && stale < SWEPT_STALE && has_stale_cells(zset);) {
        if (*rank >= collection_count(&index))
            *rank = 0;
        struct rope_place place = tree_gap(&index.tree, *rank);
        struct cell cell = tree_cell(place);
        double score;
        if (zset_confirm(zset, &cell, &score)) {
            ++*rank;
            members++;
        } else {
            tree_remove(&index.tree, place);
            stale++;
        }
    }
}

void zset_put(struct collection *zset, struct member *member, double score)
{
    struct value name = member->lookup.name;
    score += 0.0;
    if (member->found) {
        tree_remove(&zset->tree, place_of(zset, member));
    } else if (outgrows_small(zset, name)) {
        add_index(zset, 0);
        zset_find(zset, name, member);
    }
    insert_member(zset, name, score);
    if (zset->pair != NULL) {
        struct collection index = zset_index(zset);
        collection_put(&index, &member->lookup, score_bytes(&score));
        sweep(zset);
    }
}

bool zset_remove(const struct collection *zset, struct value name)
{
    struct member member;
    if (!zset_find(zset, name, &member))
        return false;
    tree_remove(&zset->tree, place_of(zset, &member));
    if (zset->pair != NULL) {
        struct collection index = zset_index(zset);
        tree_remove(&index.tree, member.lookup.place);
        sweep(zset);
    }
    return true;
}

static void unindex(const struct collection *zset, size_t first, size_t count)
{
    struct collection index = zset_index(zset);
    struct tree_walk walk = tree_walk_from(&zset->tree, tree_gap(&zset->tree, first));
    for (; count > 0; count--) {
        struct cell cell = tree_walk_next(&walk, RIGHT);
        struct tree_key room;
        collection_remove(&index, collection_name(zset, &cell, &room));
    }
}

// Replaces the index of a set with few members, if memory allows.
static void renew_index(const struct collection *zset)
{
    struct arena *arena = zset->tree.rope.arena;
    struct tree_load load = {0};
    for (size_t rank = 0; rank < collection_count(zset); rank++) {
        struct cell cell = tree_cell(tree_gap(&zset->tree, rank));
        struct tree_key room;
        tree_load_add(&load, collection_name(zset, &cell, &room).bytes.length, sizeof(double));
    }
    if (!arena_reserve(arena, tree_room(arena, 0, load)))
        return;
    node_discard(arena, zset->pair->link[1]);
    zset->pair->link[1] = 0;
    fill_index(zset);
}

void zset_remove_range(const struct collection *zset, size_t first, size_t count)
{
    if (zset->pair != NULL && count > 0 && count <= UNINDEX_LIMIT)
        unindex(zset, first, count);
    tree_remove_range(&zset->tree, first, count);
    if (zset->pair != NULL && count > UNINDEX_LIMIT &&
        collection_count(zset) <= MIN(count, REINDEX_LIMIT))
        renew_index(zset);
    else
        sweep(zset);
}

size_t zset_rank_of_score(const struct collection *zset, double score, enum side side)
{
    struct tree_key key;
    tree_key_set(&key, score_lead(score) + (side == RIGHT), sizeof(uint64_t),
                 value_of_bytes(BYTES("")));
    return tree_rank(&zset->tree, tree_bound(&zset->tree, &key, LEFT));
}

size_t zset_rank_of_name(const struct collection *zset, struct bytes name, enum side side)
{
    const struct tree *tree = &zset->tree;
    struct rope_place end = tree_gap(tree, tree_count(tree));
    struct cell first = tree_cell(tree_gap(tree, 0));
    struct cell last = tree_cell((struct rope_place){end.leaf, end.offset - 1});
    struct tree_key key;
    if (cell_lead(&first) == cell_lead(&last)) {
        member_key(cell_score(&first), value_of_bytes(name), &key);
        return tree_rank(tree, tree_bound(tree, &key, side));
    }
    size_t low = 0;
    for (size_t high = tree_count(tree); low < high;) {
        size_t middle = (low + high) / 2;
        struct cell cell = tree_cell(tree_gap(tree, middle));
        if (value_compare(collection_name(zset, &cell, &key), value_of_bytes(name)) <
            (side == RIGHT))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void zset_check(const struct collection *zset)
{
    collection_check(zset);
    if (zset->pair != NULL) {
        struct collection index = zset_index(zset);
        collection_check(&index);
    }
    for (size_t rank = 0; rank < collection_count(zset); rank++) {
        struct cell cell = tree_cell(tree_gap(&zset->tree, rank));
        struct tree_key room;
        struct member member;
        CHECK(zset_find(zset, collection_name(zset, &cell, &room), &member));
        CHECK(member.score == cell_score(&cell) && zset_rank(zset, &member) == rank);
    }
}
