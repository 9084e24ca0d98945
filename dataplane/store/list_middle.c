// Reading, searching and editing anywhere in a list. An edit unpacks one block and packs it again.
#include <sys/param.h>

#include "store/list.h"

struct list_reader list_read(const struct rope *list, enum side from, uint32_t skipped,
                             uint32_t count)
{
    struct list_reader reader = {.list = list, .toward = side_opposite(from)};
    uint32_t length = list_length(list);
    if (skipped >= length)
        return reader;
    // It starts on an empty run, at the edge of the first element.
    uint32_t position = from == LEFT ? skipped : length - 1 - skipped;
    struct rope_place place = rope_seek(list, position);
    reader.block = (struct block *)place.leaf;
    reader.left = MIN(count, length - skipped);
    reader.first = place.offset + (from == RIGHT);
    reader.position = position + (from == RIGHT);
    return reader;
}

bool list_next_run(struct list_reader *reader)
{
    if (reader->left == 0)
        return false;
    bool rightward = reader->toward == RIGHT;
    uint32_t edge = reader->first + (rightward ? reader->count : 0);
    if (edge == (rightward ? reader->block->count : 0)) {
        reader->block =
            (struct block *)rope_neighbour(reader->list, block_node(reader->block), reader->toward);
        edge = rightward ? 0 : reader->block->count;
    }
    uint32_t count = MIN(reader->left, rightward ? reader->block->count - edge : edge);
    reader->position += rightward ? reader->count : -count;
    reader->first = rightward ? edge : edge - count;
    reader->count = count;
    reader->left -= count;
    return true;
}

static size_t match_ids(const struct list_reader *reader, int64_t sought, uint8_t *offsets)
{
    const struct id_block *block = (const struct id_block *)reader->block;
    if (!id_block_may_hold(block, sought, sought))
        return 0;
    int64_t ids[BLOCK_MAX_ELEMENTS];
    id_block_read(block, reader->first, reader->count, ids);
    size_t found = 0;
    for (size_t i = 0; i < reader->count; i++) {
        if (ids[i] == sought)
            offsets[found++] = i;
    }
    return found;
}

static size_t match_text(const struct list_reader *reader, struct bytes sought, uint8_t *offsets)
{
    const struct block *block = reader->block;
    if (block->format == BLOCK_LARGE) {
        struct value value = value_of_blob(reader->list->arena, block_node(block)->link[0]);
        offsets[0] = 0;
        return value.bytes.length == sought.length &&
               value_compare(value, value_of_bytes(sought)) == 0;
    }
    if (block->format == BLOCK_RECORDS && block->record_length != sought.length)
        return 0;
    struct element elements[BLOCK_MAX_ELEMENTS];
    text_block_read(block, reader->first, reader->count, elements);
    size_t found = 0;
    size_t last = sought.length - 1;
    for (size_t i = 0; i < reader->count; i++) {
        // Like elements tend to differ at their end, which spares most of the calls.
        if (elements[i].length == sought.length &&
            (sought.length == 0 || (elements[i].data[last] == sought.data[last] &&
                                    memcmp(elements[i].data, sought.data, last) == 0)))
            offsets[found++] = i;
    }
    return found;
}

size_t list_match_run(const struct list_reader *reader, const struct element *sought,
                      uint8_t offsets[BLOCK_MAX_ELEMENTS])
{
    size_t found = 0;
    if (reader->block->format != BLOCK_IDS)
        found = match_text(reader, (struct bytes){sought->data, sought->length}, offsets);
    else if (sought->is_id)
        found = match_ids(reader, sought->id, offsets);
    for (size_t i = 0; reader->toward == LEFT && i < found / 2; i++) {
        uint8_t offset = offsets[i];
        offsets[i] = offsets[found - 1 - i];
        offsets[found - 1 - i] = offset;
    }
    return found;
}

// Packs the elements into blocks that take the place of `old`, and returns the last of them.
static struct block *rewrite(const struct rope *list, struct block *old, struct element *elements,
                             size_t count)
{
    struct block *last = NULL;
    for (size_t done = 0; done < count;) {
        size_t rest = count - done;
        size_t taken = block_fit(elements + done, rest);
        // A block that overflows by a little splits in halves, which both have room.
        if (taken < rest && rest - taken < taken / 2)
            taken = block_fit(elements + done, rest / 2);
        struct block *block =
            block_pack(list->arena, elements + done, taken, (struct block_growth){RIGHT, false});
        if (last == NULL)
            rope_replace(list, block_node(old), block_node(block));
        else
            rope_insert(list, block_node(last), RIGHT, block_node(block));
        last = block;
        done += block->count;
    }
    if (last == NULL)
        rope_unlink(list, block_node(old));
    return last;
}

static bool is_sparse(const struct block *block)
{
    return block != NULL && block->format != BLOCK_LARGE &&
           block->count <= BLOCK_MAX_ELEMENTS / 2 &&
           block_used_size(block) * 5 <= block_max_size(block) * 2;
}

// Joins two neighbours if both are sparse and one block can hold them. Returns that block, or NULL.
static struct block *join(const struct rope *list, struct block *left, struct block *right)
{
    if (!is_sparse(left) || !is_sparse(right))
        return NULL;
    struct element elements[BLOCK_MAX_ELEMENTS];
    size_t count = left->count + right->count;
    block_read(list->arena, left, 0, left->count, elements);
    block_read(list->arena, right, 0, right->count, elements + left->count);
    if (block_fit(elements, count) < count)
        return NULL;
    rope_unlink(list, block_node(right));
    struct block *joined = rewrite(list, left, elements, count);
    arena_free(list->arena, left);
    arena_free(list->arena, right);
    return joined;
}

static struct block *neighbour(const struct rope *list, const struct block *block, enum side side)
{
    return (struct block *)rope_neighbour(list, block_node(block), side);
}

// One block's elements are to lose those that are `removed`, and gain `added` at `offset`.
struct change {
    const bool *removed;         // or NULL
    const struct element *added; // or NULL
    size_t offset;
};

// Where each element of the changed block comes from: an old offset, or the old count for `added`.
static size_t plan_change(size_t count, struct change change, uint16_t *sources)
{
    size_t kept = 0;
    for (size_t i = 0; i <= count; i++) {
        if (change.added != NULL && i == change.offset)
            sources[kept++] = count;
        if (i < count && (change.removed == NULL || !change.removed[i]))
            sources[kept++] = i;
    }
    return kept;
}

// The quick way, for IDs that stay IDs in one block. NULL if they do not.
static struct block *rewrite_ids(const struct rope *list, struct block *old, struct change change,
                                 const uint16_t *sources, size_t count)
{
    if (old->format != BLOCK_IDS || (change.added != NULL && !change.added->is_id) || count == 0)
        return NULL;
    int64_t before[BLOCK_MAX_ELEMENTS + 1];
    int64_t ids[BLOCK_MAX_ELEMENTS + 1];
    id_block_read((const struct id_block *)old, 0, old->count, before);
    before[old->count] = change.added != NULL ? change.added->id : 0;
    for (size_t i = 0; i < count; i++)
        ids[i] = before[sources[i]];
    struct block *block =
        block_pack_ids(list->arena, ids, count, (struct block_growth){RIGHT, false});
    if (block != NULL)
        rope_replace(list, block_node(old), block_node(block));
    return block;
}

// A block of BLOCK_LARGE must lose its element, since the blob goes with the block.
static void edit(const struct rope *list, struct block *old, struct change change)
{
    uint16_t sources[BLOCK_MAX_ELEMENTS + 1];
    size_t count = plan_change(old->count, change, sources);
    struct block *block = rewrite_ids(list, old, change, sources, count);
    if (block == NULL) {
        struct element before[BLOCK_MAX_ELEMENTS + 1];
        struct element elements[BLOCK_MAX_ELEMENTS + 1];
        block_read(list->arena, old, 0, old->count, before);
        if (change.added != NULL)
            before[old->count] = *change.added;
        for (size_t i = 0; i < count; i++)
            elements[i] = before[sources[i]];
        block = rewrite(list, old, elements, count);
    }
    node_discard(list->arena, arena_ref_of(list->arena, old));
    if (is_sparse(block) && join(list, neighbour(list, block, LEFT), block) == NULL)
        join(list, block, neighbour(list, block, RIGHT));
}

static bool set_in_place(struct block *block, size_t offset, const struct element *element)
{
    if (block->format == BLOCK_IDS)
        return element->is_id && id_block_set((struct id_block *)block, offset, element->id);
    if (block->format == BLOCK_LARGE || element->data == NULL)
        return false;
    struct element old;
    text_block_read(block, offset, 1, &old);
    if (old.length == element->length)
        memcpy((char *)old.data, element->data, element->length);
    return old.length == element->length;
}

void list_set(const struct rope *list, uint32_t position, const struct element *element)
{
    struct rope_place place = rope_seek(list, position);
    struct block *block = (struct block *)place.leaf;
    if (set_in_place(block, place.offset, element))
        return;
    bool removed[BLOCK_MAX_ELEMENTS] = {0};
    removed[place.offset] = true;
    edit(list, block, (struct change){removed, element, place.offset});
}

void list_insert(const struct rope *list, uint32_t position, enum side side,
                 const struct element *element)
{
    struct rope_place place = rope_seek(list, position);
    struct block *block = (struct block *)place.leaf;
    if (block->format != BLOCK_LARGE) {
        edit(list, block, (struct change){NULL, element, place.offset + (side == RIGHT)});
        return;
    }
    struct element alone = *element;
    struct block *added = block_pack(list->arena, &alone, 1, (struct block_growth){RIGHT, false});
    struct block *beyond = neighbour(list, block, side);
    rope_insert(list, place.leaf, side, block_node(added));
    join(list, side == LEFT ? beyond : added, side == LEFT ? added : beyond);
}

// How far an element of the reader's run is from the end where the reading began.
static uint32_t distance_read(const struct list_reader *reader, uint32_t offset)
{
    uint32_t position = reader->position + offset;
    return reader->toward == RIGHT ? position : list_length(reader->list) - 1 - position;
}

struct list_matches list_find(const struct rope *list, enum side from, const struct element *sought,
                              uint32_t limit)
{
    struct list_matches matches = {0};
    struct list_reader reader = list_read(list, from, 0, UINT32_MAX);
    while (matches.count < limit && list_next_run(&reader)) {
        uint8_t offsets[BLOCK_MAX_ELEMENTS];
        size_t found = list_match_run(&reader, sought, offsets);
        if (found > 0 && matches.blocks++ == 0)
            matches.skipped = distance_read(&reader, offsets[0]);
        matches.count += MIN(found, limit - matches.count);
    }
    return matches;
}

static void remove_from_run(const struct list_reader *reader, const uint8_t *offsets, size_t count)
{
    bool removed[BLOCK_MAX_ELEMENTS] = {0};
    for (size_t i = 0; i < count; i++)
        removed[reader->first + offsets[i]] = true;
    edit(reader->list, reader->block, (struct change){.removed = removed});
}

void list_remove(const struct rope *list, enum side from, const struct element *sought,
                 struct list_matches matches)
{
    struct list_reader reader = list_read(list, from, matches.skipped, UINT32_MAX);
    while (matches.count > 0 && list_next_run(&reader)) {
        uint8_t offsets[BLOCK_MAX_ELEMENTS];
        size_t found = list_match_run(&reader, sought, offsets);
        if (found == 0)
            continue;
        found = MIN(found, matches.count);
        uint32_t passed = distance_read(&reader, from == LEFT ? reader.count - 1 : 0) + 1;
        remove_from_run(&reader, offsets, found);
        matches.count -= found;
        reader = list_read(list, from, passed - found, UINT32_MAX);
    }
}

void list_check(const struct rope *list)
{
    rope_check(list);
    for (struct node *leaf = rope_end(list, LEFT); leaf; leaf = rope_neighbour(list, leaf, RIGHT))
        block_check(list->arena, (const struct block *)leaf);
}
