#include "store/zset_sort.h"

#define DIGITS 256

void zset_sort_start(struct zset_sort *sort, const struct collection *from)
{
    sort->from = from;
    sort->unread = collection_count(from);
    sort->next = sort->end = NULL;
    if (sort->unread > 0)
        sort->walk = tree_walk_from(&from->tree, tree_gap(&from->tree, 0));
}

static double score_in(const struct collection *from, const struct cell *cell)
{
    if (from->tree.tag != ENCODING_HASHED)
        return cell_score(cell);
    double score;
    memcpy(&score, cell->value, sizeof(score));
    return score;
}

static uint64_t other_lead(struct zset_sort *sort, const struct cell *cell)
{
    if (sort->from->tree.tag == ENCODING_HASHED)
        return score_lead(score_in(sort->from, cell));
    struct tree_key key;
    encoding_key(ENCODING_HASHED, sort->from->seed, collection_name(sort->from, cell, &sort->room),
                 &key);
    return be32toh(load_u32(key.bytes));
}

// One stable pass of a radix sort.
static void sort_by_byte(const struct sorted_cell *from, struct sorted_cell *to, size_t count,
                         unsigned shift)
{
    uint16_t starts[DIGITS] = {0};
    for (size_t i = 0; i < count; i++)
        starts[(uint8_t)(from[i].lead >> shift)]++;
    for (size_t digit = 0, total = 0; digit < DIGITS; digit++) {
        size_t with_digit = starts[digit];
        starts[digit] = total;
        total += with_digit;
    }
    for (size_t i = 0; i < count; i++)
        to[starts[(uint8_t)(from[i].lead >> shift)]++] = from[i];
}

static void read_batch(struct zset_sort *sort)
{
    size_t count = MIN(sort->unread, ZSET_SORT_BATCH);
    sort->unread -= count;
    struct sorted_cell *cells = sort->batches[0];
    uint64_t varying = 0;
    for (size_t i = 0; i < count; i++) {
        struct cell cell = tree_walk_next(&sort->walk, RIGHT);
        cells[i].lead = other_lead(sort, &cell);
        cells[i].leaf = arena_ref_of(sort->from->tree.rope.arena, sort->walk.gap.leaf);
        cells[i].offset = sort->walk.gap.offset - 1;
        varying |= cells[i].lead ^ cells[0].lead;
    }
    unsigned sorted = 0;
    for (unsigned shift = 0; shift < 64; shift += 8) {
        if ((uint8_t)(varying >> shift) != 0) {
            sort_by_byte(sort->batches[sorted], sort->batches[!sorted], count, shift);
            sorted = !sorted;
        }
    }
    sort->next = sort->batches[sorted];
    sort->end = sort->next + count;
}

bool zset_sort_next(struct zset_sort *sort)
{
    if (sort->next == sort->end) {
        if (sort->unread == 0)
            return false;
        read_batch(sort);
    }
    const struct sorted_cell *next = sort->next++;
    struct node *leaf = node_at(sort->from->tree.rope.arena, next->leaf);
    struct cell cell = tree_cell((struct rope_place){leaf, next->offset});
    sort->score = score_in(sort->from, &cell);
    sort->name = collection_name(sort->from, &cell, &sort->room);
    return true;
}
