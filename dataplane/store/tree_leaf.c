#include "store/tree_leaf.h"

#define LEAF_HEADER_SIZE (sizeof(struct node) + sizeof(struct leaf_info))

_Static_assert(LEAF_MAX_SIZE <= 1 << SLOT_OFFSET_BITS && TREE_KEY_INLINE < SLOT_LINKED,
               "a slot holds any offset and suffix length");

ALWAYS_INLINE uint64_t suffix_word(const struct leaf_view *view, size_t index)
{
    struct cell cell = leaf_cell(view, index);
    return leading_word(cell.suffix, cell.suffix_length);
}

// The first cell whose suffix starts with `word` or more. No branch depends on the data, and the
// three comparisons of a step do not wait for each other.
ALWAYS_INLINE size_t search_words(const struct leaf_view *view, uint64_t word)
{
    size_t low = 0;
    size_t left = view->count;
    for (size_t quarter; (quarter = left / 4) > 0; left -= 3 * quarter)
        low += quarter * ((size_t)(suffix_word(view, low + quarter - 1) < word) +
                          (suffix_word(view, low + 2 * quarter - 1) < word) +
                          (suffix_word(view, low + 3 * quarter - 1) < word));
    // One to three cells are left.
    return low + (suffix_word(view, low) < word) +
           ((left > 1) & (suffix_word(view, low + left / 2) < word)) +
           ((left > 2) & (suffix_word(view, low + left - 1) < word));
}

bool leaf_search(struct arena *arena, const struct node *leaf, const struct tree_key *key,
                 uint32_t *index)
{
    struct leaf_view view = leaf_view(leaf);
    int order = tree_key_against_prefix(key, view.prefix, view.info.prefix_length);
    if (order != 0) {
        *index = order < 0 ? 0 : view.count;
        return false;
    }
    size_t low = search_words(&view, tree_key_word(key, view.info.prefix_length));
    // That is nearly always the place. Keys that share the word are told apart in full.
    for (size_t high = view.count, middle = low; low < high; middle = (low + high) / 2) {
        struct cell cell = leaf_cell(&view, middle);
        order = tree_key_against_suffix(arena, key, &cell);
        if (order == 0) {
            *index = middle;
            return true;
        }
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    *index = low;
    return false;
}

bool leaf_search_name(const struct node *leaf, const struct tree_key *key, size_t lead_length,
                      uint32_t *index)
{
    struct leaf_view view = leaf_view(leaf);
    size_t prefix_length = view.info.prefix_length;
    size_t start = MAX(prefix_length, lead_length);
    if (key->length < start ||
        (!view.slots && prefix_length + view.info.suffix_width != key->length))
        return false;
    if (prefix_length > lead_length && memcmp(view.prefix + lead_length, key->bytes + lead_length,
                                              prefix_length - lead_length) != 0)
        return false;

    // Names mostly differ at their ends, so the last word is tried first.
    size_t suffix_length = key->length - prefix_length;
    size_t compared = key->length - start;
    uint64_t mask = compared >= 8 ? UINT64_MAX : htole64(~(UINT64_MAX >> 8 * compared));
    uint64_t last_word = load_u64(key->bytes + key->length - 8);
    for (size_t i = 0; i < view.count; i++) {
        const char *end = view.cells + leaf_offset(&view, i) + suffix_length;
        if ((view.slots && view.slots[i] >> SLOT_OFFSET_BITS != suffix_length) ||
            LIKELY((load_u64(end - 8) ^ last_word) & mask))
            continue;
        if (compared <= 8 || memcmp(end - compared, key->bytes + start, compared) == 0) {
            *index = i;
            return true;
        }
    }
    return false;
}

size_t leaf_size_with(const struct node *leaf, const struct tree_key *key, size_t value_length)
{
    struct leaf_view view = leaf_view(leaf);
    if (key->is_long || view.count == LEAF_MAX_CELLS ||
        tree_key_against_prefix(key, view.prefix, view.info.prefix_length) != 0)
        return SIZE_MAX;
    size_t suffix_length = key->length - view.info.prefix_length;
    size_t width = suffix_length + value_length;
    if (view.slots != NULL)
        return leaf_used_size(leaf) + width + sizeof(leaf_slot);
    return suffix_length == view.info.suffix_width && width == view.info.cell_width
               ? leaf_used_size(leaf) + width
               : SIZE_MAX;
}

void leaf_insert(struct node *leaf, size_t index, const struct tree_key *key, struct bytes value)
{
    struct leaf_view view = leaf_view(leaf);
    size_t suffix_length = key->length - view.info.prefix_length;
    size_t width = suffix_length + value.length;
    size_t offset = leaf_offset(&view, index);
    char *from = view.cells + offset;
    char *at = from + (view.slots ? sizeof(leaf_slot) : 0);
    if (index < view.count)
        memmove(at + width, from, leaf_offset(&view, view.count) - offset);
    if (view.slots != NULL) {
        leaf_slot *slots = view.slots;
        memmove(&slots[index + 1], &slots[index], from - (char *)&slots[index]);
        slots[index] = offset | suffix_length << SLOT_OFFSET_BITS;
        for (size_t i = index + 1; i <= view.count + 1; i++)
            slots[i] += width;
    }
    at = copy_short(at, key->bytes + view.info.prefix_length, suffix_length);
    copy_short(at, value.data, value.length);
    leaf->weight++;
}

static NEVER_INLINE void remove_linked(struct arena *arena, struct node *leaf, size_t first,
                                       size_t count)
{
    struct leaf_copy copy;
    struct cell cells[LEAF_MAX_CELLS];
    size_t left = leaf_unpack(leaf, &copy, cells) - count;
    for (size_t i = first; i < first + count; i++) {
        node_discard(arena, cells[i].name_blob);
        node_discard(arena, cells[i].value_blob);
    }
    memmove(cells + first, cells + first + count, (left - first) * sizeof(*cells));
    struct leaf_plan plan = leaf_plan(cells, left);
    leaf_pack(leaf, leaf_info(leaf)->size, &plan);
}

void leaf_remove(struct arena *arena, struct node *leaf, size_t first, size_t count)
{
    if (leaf->links > 0) {
        remove_linked(arena, leaf, first, count);
        return;
    }
    struct leaf_view view = leaf_view(leaf);
    char *start = view.cells + leaf_offset(&view, first);
    char *end = view.cells + leaf_offset(&view, first + count);
    size_t after = view.cells + leaf_offset(&view, view.count) - end;
    if (view.slots != NULL) {
        leaf_slot *kept = &view.slots[first + count];
        for (size_t i = 0; i <= view.count - first - count; i++)
            kept[i] -= end - start;
        memmove(&view.slots[first], kept, start - (char *)kept);
        start -= count * sizeof(leaf_slot);
    }
    memmove(start, end, after);
    leaf->weight -= count;
}

size_t leaf_unpack(const struct node *leaf, struct leaf_copy *copy, struct cell *cells)
{
    struct leaf_view view = leaf_view(memcpy(copy->bytes, leaf, leaf_used_size(leaf)));
    for (size_t i = 0; i < view.count; i++)
        cells[i] = leaf_cell(&view, i);
    return view.count;
}

// How many of the first `limit` bytes of `key` start the cell's key too. `known` of them do.
static size_t shared_length(const char *key, const struct cell *cell, size_t known, size_t limit)
{
    limit = MIN(limit, cell_key_length(cell));
    size_t at = MIN(known, limit);
    while (at < limit &&
           key[at] == (at < cell->prefix_length ? cell->prefix[at]
                                                : cell->suffix[at - cell->prefix_length]))
        at++;
    return at;
}

struct leaf_plan leaf_plan(const struct cell *cells, size_t count)
{
    struct leaf_plan plan = {cells, .size = LEAF_HEADER_SIZE, .is_uniform = true};
    if (count == 0)
        return plan;
    char first[TREE_KEY_INLINE];
    size_t first_length = cell_copy_key(cells, 0, first) - first;
    size_t prefix_length = first_length;
    size_t links = 0;
    size_t unpacked_size = LEAF_HEADER_SIZE;
    bool is_uniform = true;
    for (size_t i = 0; i < MIN(count, LEAF_MAX_CELLS); i++) {
        const struct cell *cell = &cells[i];
        size_t known = i > 0 && cell->prefix == cell[-1].prefix ? cell->prefix_length : 0;
        if (known < prefix_length)
            prefix_length = shared_length(first, cell, known, prefix_length);
        unpacked_size += cell_key_length(cell) + cell->value_length;
        if (UNLIKELY(cell_has_blob(cell))) {
            size_t blobs = (cell->name_blob != 0) + (cell->value_blob != 0);
            links += blobs;
            unpacked_size += blobs * sizeof(arena_ref) + LINKED_CELL_HEADER;
        }
        is_uniform &= (links == 0) & (cell_key_length(cell) == first_length) &
                      (cell->value_length == cells->value_length);
        size_t size =
            unpacked_size - i * prefix_length + (is_uniform ? 0 : (i + 2) * sizeof(leaf_slot));
        if (size > LEAF_MAX_SIZE)
            break;
        plan = (struct leaf_plan){cells, i + 1, size, prefix_length, links, is_uniform};
    }
    return plan;
}

// Returns the link's number, counted from 1, or 0 for no blob.
static char add_link(struct node *leaf, size_t *count, arena_ref blob)
{
    if (blob == 0)
        return 0;
    leaf->link[*count] = blob;
    return (char)++*count;
}

void leaf_pack(struct node *leaf, size_t size, const struct leaf_plan *plan)
{
    DEBUG_CHECK(plan->size <= size);
    const struct cell *cells = plan->cells;
    leaf->weight = plan->count;
    leaf->links = plan->links;
    struct leaf_info *info = leaf_info(leaf);
    *info = (struct leaf_info){.size = size, .prefix_length = plan->prefix_length};
    if (plan->count == 0)
        return;
    info->suffix_width =
        plan->is_uniform ? cell_key_length(cells) - plan->prefix_length : LEAF_MIXED;
    info->cell_width = plan->is_uniform ? info->suffix_width + cells->value_length : 0;

    // The prefix is the start of the first key; the rest of that key is written over.
    struct leaf_view view = leaf_view(leaf);
    cell_copy_key(cells, 0, view.prefix);
    char *at = view.cells;
    size_t links = 0;
    for (size_t i = 0; i < plan->count; i++) {
        const struct cell *cell = &cells[i];
        size_t suffix_length = cell_key_length(cell) - plan->prefix_length;
        if (view.slots != NULL)
            view.slots[i] = (at - view.cells) | (cell_has_blob(cell) ? SLOT_LINKED : suffix_length)
                                                    << SLOT_OFFSET_BITS;
        if (cell_has_blob(cell)) {
            *at++ = (char)suffix_length;
            *at++ = add_link(leaf, &links, cell->name_blob);
            *at++ = add_link(leaf, &links, cell->value_blob);
        }
        at = cell_copy_key(cell, plan->prefix_length, at);
        at = copy_short(at, cell->value, cell->value_length);
    }
    if (view.slots != NULL)
        view.slots[plan->count] = at - view.cells;
}
