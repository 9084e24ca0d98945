#include "store/block_pack.h"

#include <sys/param.h>

// Fewer IDs than this, followed by text, are not worth an ID block's header.
#define SHORTEST_ID_RUN 16
#define EAGER_STEP 128

_Static_assert(offsetof(struct block, count) == offsetof(struct node, weight) &&
                   offsetof(struct block, format) == offsetof(struct node, format),
               "a block is a node");

struct plan {
    enum block_format format;
    size_t count;
    size_t size;
    struct id_code code;
    int64_t ids[BLOCK_MAX_ELEMENTS];
};

static bool is_large(const struct element *element)
{
    return !element->is_id && (element->blob != 0 || element->length > BLOCK_MAX_ELEMENT_LENGTH);
}

static bool plan_ids(struct plan *plan, struct element *elements, size_t count)
{
    size_t run = 0;
    for (; run < count; run++) {
        struct element *element = &elements[run];
        if (!element->is_id && element->data != NULL)
            *element = element_of_bytes((struct bytes){element->data, element->length});
        if (!element->is_id)
            break;
        plan->ids[run] = element->id;
    }
    if (run == 0 || (run < MIN(count, SHORTEST_ID_RUN) && !is_large(&elements[run])))
        return false;

    plan->format = BLOCK_IDS;
    plan->code = id_code_for(plan->ids, run);
    // A code for all the IDs serves for the first few too.
    size_t steps = (BLOCK_MAX_ID_SIZE - sizeof(struct id_block)) * 8 / plan->code.width;
    plan->count = MIN(run, steps + 1);
    plan->size = id_block_size(plan->code, plan->count);
    return true;
}

static void plan_text(struct plan *plan, const struct element *elements, size_t count)
{
    size_t sizes[] = {[BLOCK_RECORDS] = sizeof(struct block), [BLOCK_MIXED] = sizeof(struct block)};
    size_t first_length = 0;
    enum block_format format = BLOCK_RECORDS;
    for (size_t i = 0; i < count && !is_large(&elements[i]); i++) {
        char text[DECIMAL_ROOM];
        size_t length = element_text(&elements[i], text).length;
        first_length = i == 0 ? length : first_length;
        format = length == first_length ? format : BLOCK_MIXED;
        sizes[BLOCK_RECORDS] += length;
        sizes[BLOCK_MIXED] += text_block_cost(BLOCK_MIXED, length);
        if (sizes[format] > BLOCK_MAX_TEXT_SIZE)
            break;
        plan->format = format;
        plan->count = i + 1;
        plan->size = sizes[format];
    }
}

static void plan_block(struct plan *plan, struct element *elements, size_t count)
{
    count = MIN(count, BLOCK_MAX_ELEMENTS);
    plan->format = BLOCK_LARGE;
    plan->count = 1;
    plan->size = 0;
    if (!plan_ids(plan, elements, count))
        plan_text(plan, elements, count);
}

size_t block_fit(struct element *elements, size_t count)
{
    struct plan plan;
    plan_block(&plan, elements, count);
    return plan.count;
}

size_t block_size_with_growth(size_t needed, size_t max_size, struct block_growth growth)
{
    size_t spare = growth.eager ? MAX(EAGER_STEP - 8, needed / 4) : needed / 16;
    return MIN(needed + spare, max_size);
}

static struct block *pack_large(struct arena *arena, const struct element *element)
{
    struct node *node = node_create(arena, sizeof(*node) + sizeof(arena_ref));
    *node = (struct node){.weight = 1, .links = 1, .format = BLOCK_LARGE};
    node_attach(arena, node, node->link,
                element->blob ? node_at(arena, element->blob)
                              : blob_create(arena, (struct bytes){element->data, element->length}));
    return (struct block *)node;
}

static struct block *pack_text(struct arena *arena, const struct plan *plan,
                               const struct element *elements, struct block_growth growth)
{
    size_t size = block_size_with_growth(plan->size, BLOCK_MAX_TEXT_SIZE, growth);
    struct block *block = block_create(arena, sizeof(*block), size, 0, growth.side);
    block->format = plan->format;
    for (size_t i = 0; i < plan->count; i++) {
        char text[DECIMAL_ROOM];
        const struct element *element = &elements[growth.side == LEFT ? plan->count - 1 - i : i];
        struct bytes bytes = element_text(element, text);
        block->record_length = bytes.length;
        CHECK(text_block_push(block, growth.side, bytes));
    }
    return block;
}

struct block *block_pack(struct arena *arena, struct element *elements, size_t count,
                         struct block_growth growth)
{
    struct plan plan;
    plan_block(&plan, elements, count);
    if (plan.format == BLOCK_LARGE)
        return pack_large(arena, elements);
    if (plan.format != BLOCK_IDS)
        return pack_text(arena, &plan, elements, growth);
    return id_block_create(arena, plan.code, plan.ids, plan.count,
                           block_size_with_growth(plan.size, BLOCK_MAX_ID_SIZE, growth),
                           growth.side);
}

struct block *block_pack_ids(struct arena *arena, const int64_t *ids, size_t count,
                             struct block_growth growth)
{
    struct id_code code = id_code_for(ids, count);
    size_t size = id_block_size(code, count);
    if (count > BLOCK_MAX_ELEMENTS || size > BLOCK_MAX_ID_SIZE)
        return NULL;
    size = block_size_with_growth(size, BLOCK_MAX_ID_SIZE, growth);
    return id_block_create(arena, code, ids, count, size, growth.side);
}

void block_read(const struct arena *arena, const struct block *block, size_t first, size_t count,
                struct element *elements)
{
    if (block->format == BLOCK_IDS) {
        int64_t ids[BLOCK_MAX_ELEMENTS];
        id_block_read((const struct id_block *)block, first, count, ids);
        for (size_t i = 0; i < count; i++)
            elements[i] = (struct element){.id = ids[i], .is_id = true};
    } else if (block->format == BLOCK_LARGE) {
        arena_ref blob = block_node(block)->link[0];
        elements[0] = (struct element){.length = node_at(arena, blob)->weight, .blob = blob};
    } else {
        text_block_read(block, first, count, elements);
    }
}

// Moves whole bytes, so the packed bits keep their place within a byte.
static void move_data(struct block *to, const struct block *from, enum side open_side)
{
    size_t header_size = block_header_size(from);
    size_t length = block_used_size(from) - header_size;
    size_t old_offset = from->start / 8U;
    size_t offset = open_side == LEFT ? to->size - length : header_size;
    memmove((char *)to + offset, (const char *)from + old_offset, length);
    to->start += (offset - old_offset) * 8;
    to->end += (offset - old_offset) * 8;
}

void block_slide(struct block *block, enum side open_side)
{
    move_data(block, block, open_side);
}

struct block *block_copy(struct arena *arena, const struct block *block, size_t size,
                         enum side open_side)
{
    size = arena_round(arena, ARENA_NODE, size);
    struct block *copy =
        memcpy(arena_alloc(arena, ARENA_NODE, size), block, block_header_size(block));
    copy->size = size;
    move_data(copy, block, open_side);
    return copy;
}

static void check_ids(const struct id_block *block, const struct element *elements)
{
    size_t count = block->block.count;
    CHECK((size_t)block->block.end - block->block.start == (count - 1) * block->code.width);
    int64_t last; // read from the other end
    id_block_read(block, count - 1, 1, &last);
    CHECK(elements[count - 1].id == last);
    for (size_t i = 0; i < count; i++)
        CHECK(id_block_may_hold(block, elements[i].id, elements[i].id));
}

void block_check(const struct arena *arena, const struct block *block)
{
    CHECK(block->count > 0 && block->count <= BLOCK_MAX_ELEMENTS);
    CHECK(block->links == (block->format == BLOCK_LARGE));
    if (block->format == BLOCK_LARGE) {
        CHECK(block->count == 1);
        rope_check(&(struct rope){(struct arena *)arena, block_node(block)->link,
                                  arena_ref_of(arena, block)});
        return;
    }
    CHECK(block->size == arena_class_of(arena, block)->size);
    CHECK(block->size <= block_max_size(block) && block->start >= block_header_size(block) * 8);
    CHECK(block->start <= block->end && block->end <= block->size * 8);

    struct element elements[BLOCK_MAX_ELEMENTS];
    block_read(arena, block, 0, block->count, elements);
    if (block->format == BLOCK_IDS) {
        check_ids((const struct id_block *)block, elements);
        return;
    }
    size_t length = 0;
    for (size_t i = 0; i < block->count; i++)
        length += text_block_cost(block->format, elements[i].length);
    CHECK(length * 8 == (size_t)block->end - block->start);
}
