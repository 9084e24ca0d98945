// Pushing and trimming: the work of a timeline.

#include "store/id_ends.h"
#include "store/list.h"

// An end block that holds this many keeps its format, rather than take an element of another.
#define SETTLED_COUNT 16
#define SMALLEST_SHRUNK_SIZE 256

ALWAYS_INLINE bool push_in_place(struct block *block, enum side side, const struct element *element)
{
    if (block->format == BLOCK_IDS)
        return element->is_id && id_block_push((struct id_block *)block, side, element->id);
    return block->format != BLOCK_LARGE && element->data != NULL &&
           text_block_push(block, side, (struct bytes){element->data, element->length});
}

// The bytes that the element would add to the block as it is; SIZE_MAX if the block cannot take it.
static size_t cost_in(const struct block *block, enum side side, const struct element *element)
{
    const struct id_block *ids = (const struct id_block *)block;
    if (block->format == BLOCK_IDS && element->is_id && id_block_accepts(ids, side, element->id))
        return (ids->code.width + 7U) / 8;
    if ((block->format == BLOCK_RECORDS || block->format == BLOCK_MIXED) && element->data != NULL &&
        text_block_accepts(block, element->length))
        return text_block_cost(block->format, element->length);
    return SIZE_MAX;
}

static void replace(const struct rope *list, struct block *old, struct block *block)
{
    rope_replace(list, block_node(old), block_node(block));
    arena_free(list->arena, old);
}

// Slides or enlarges the block, if room is all that it lacks.
static bool push_after_moving(const struct rope *list, struct block *block,
                              struct block_growth growth, const struct element *element)
{
    size_t cost = cost_in(block, growth.side, element);
    if (cost == SIZE_MAX || block_used_size(block) + cost > block_max_size(block))
        return false;
    size_t needed = block_used_size(block) + cost;
    if (needed <= block->size) {
        block_slide(block, growth.side);
        CHECK(push_in_place(block, growth.side, element));
        rope_reweigh(list, block_node(block), 1);
    } else {
        size_t size = block_size_with_growth(needed, block_max_size(block), growth);
        struct block *grown = block_copy(list->arena, block, size, growth.side);
        CHECK(push_in_place(grown, growth.side, element));
        replace(list, block, grown);
    }
    return true;
}

// Chooses a new code for the block's IDs and this one. If they do not fit one block, the new block
// starts with the old one's code, since the IDs to come will be like those before them.
static void push_id_after_coding(const struct rope *list, struct id_block *block,
                                 struct block_growth growth, int64_t id)
{
    int64_t ids[BLOCK_MAX_ELEMENTS + 1];
    size_t count = block->block.count + 1;
    id_block_read(block, 0, count - 1, ids + (growth.side == LEFT));
    ids[growth.side == LEFT ? 0 : count - 1] = id;
    struct block *recoded = block_pack_ids(list->arena, ids, count, growth);
    if (recoded != NULL) {
        replace(list, &block->block, recoded);
        return;
    }
    growth.eager = true;
    size_t size = block_size_with_growth(sizeof(*block), BLOCK_MAX_ID_SIZE, growth);
    struct block *next = id_block_create(list->arena, block->code, &id, 1, size, growth.side);
    rope_insert(list, block_node(&block->block), growth.side, block_node(next));
}

// Gives a short block a format that suits the element too.
static bool push_after_repacking(const struct rope *list, struct block *block,
                                 struct block_growth growth, const struct element *element)
{
    if (block->format == BLOCK_LARGE || block->count >= SETTLED_COUNT)
        return false;
    struct element elements[SETTLED_COUNT];
    size_t count = block->count + 1;
    block_read(list->arena, block, 0, count - 1, elements + (growth.side == LEFT));
    elements[growth.side == LEFT ? 0 : count - 1] = *element;
    if (block_fit(elements, count) < count)
        return false;
    replace(list, block, block_pack(list->arena, elements, count, growth));
    return true;
}

static NEVER_INLINE void push_slowly(const struct rope *list, struct block *block, enum side side,
                                     struct element element)
{
    char text[DECIMAL_ROOM];
    struct block_growth growth = {side, block != NULL && block->parent != list->owner};
    if (block != NULL) {
        block_settle(block);
        if (push_in_place(block, side, &element)) {
            rope_reweigh(list, block_node(block), 1);
            return;
        }
        if (block->format != BLOCK_IDS && element.is_id && element.data == NULL) {
            element.length = decimal_format(text, element.id);
            element.data = text;
        }
        if (push_after_moving(list, block, growth, &element))
            return;
        if (block->format == BLOCK_IDS && element.is_id) {
            push_id_after_coding(list, (struct id_block *)block, growth, element.id);
            return;
        }
        if (push_after_repacking(list, block, growth, &element))
            return;
    }
    // The block is not a run of like elements yet, and may never be.
    growth.eager = false;
    rope_insert(list, block_node(block), side,
                block_node(block_pack(list->arena, &element, 1, growth)));
}

ALWAYS_INLINE struct rope_tip tip_of(const struct rope *list, enum side side)
{
    return rope_tip(list->arena, node_at(list->arena, *list->root), side);
}

// False if it took more than a change within the end block.
ALWAYS_INLINE bool push_at(const struct rope *list, struct rope_tip tip, enum side side,
                           const struct element *element)
{
    if (UNLIKELY(!push_in_place((struct block *)tip.leaf, side, element))) {
        push_slowly(list, (struct block *)tip.leaf, side, *element);
        return false;
    }
    rope_reweigh_tip(list, tip, 1);
    return true;
}

void list_push(const struct rope *list, enum side side, const struct element *element)
{
    if (UNLIKELY(*list->root == 0))
        push_slowly(list, NULL, side, *element);
    else if (side == LEFT)
        push_at(list, tip_of(list, LEFT), LEFT, element);
    else
        push_at(list, tip_of(list, RIGHT), RIGHT, element);
}

static NEVER_INLINE void shrink(const struct rope *list, struct block *block, enum side side)
{
    block_settle(block);
    if (arena_reserve_more(list->arena, block->size / 2))
        replace(list, block, block_copy(list->arena, block, block_used_size(block), side));
}

// `count` is not 0.
ALWAYS_INLINE void trim_at(const struct rope *list, struct rope_tip tip, enum side side,
                           uint32_t count)
{
    if (UNLIKELY(count >= tip.leaf->weight)) {
        count = rope_cut(list, side, count);
        if (count == 0)
            return;
        tip = tip_of(list, side);
    }
    struct block *block = (struct block *)tip.leaf;
    if (block->format == BLOCK_IDS)
        id_block_drop((struct id_block *)block, side, count);
    else
        text_block_drop(block, side, count);
    rope_reweigh_tip(list, tip, -(int64_t)count);
    if (UNLIKELY(block_used_size(block) * 3 <= block->size && block->size >= SMALLEST_SHRUNK_SIZE))
        shrink(list, block, side);
}

void list_trim(const struct rope *list, enum side side, uint32_t count)
{
    if (count > 0 && side == LEFT)
        trim_at(list, tip_of(list, LEFT), LEFT, count);
    else if (count > 0)
        trim_at(list, tip_of(list, RIGHT), RIGHT, count);
}

// Finds both ends before it writes, so that the two walks overlap.
ALWAYS_INLINE void push_capped(const struct rope *list, enum side side,
                               const struct element *element, uint32_t max_length)
{
    struct node *root = node_at(list->arena, *list->root);
    uint32_t length = root->weight + 1;
    struct rope_tip far = rope_tip(list->arena, root, side_opposite(side));
    bool kept_shape = push_at(list, rope_tip(list->arena, root, side), side, element);
    if (length > max_length)
        trim_at(list, kept_shape ? far : tip_of(list, side_opposite(side)), side_opposite(side),
                length - max_length);
}

void list_push_capped(const struct rope *list, enum side side, const struct element *element,
                      uint32_t max_length)
{
    if (side == LEFT)
        push_capped(list, LEFT, element, max_length);
    else
        push_capped(list, RIGHT, element, max_length);
}
