// The first map. Nodes are lined up by domain, each as often as its quota, and the line is cut into
// one column for each copy. No domain is longer than a column, so none meets itself in a row.
// Then blocks of rows trade copies, which gives each node several peers but not too many.
#include <stdlib.h>
#include <sys/param.h>

#include "base/random.h"
#include "control/cluster/draft.h"

#define LEVELLING_PASSES 8

struct columns {
    uint16_t rows[SLOT_COUNT][CLUSTER_MAX_COPIES];
};

static unsigned row_quality(const struct draft *draft, const uint16_t *row)
{
    for (unsigned i = 1; i < draft->copies; i++) {
        if (row[i] == row[0] || (i == 2 && row[2] == row[1]))
            return 0;
    }
    return draft_count_domains(draft, row, draft->copies);
}

static void trade(const struct draft *draft, uint16_t *a, uint16_t *b, unsigned column)
{
    unsigned quality_a = row_quality(draft, a);
    unsigned quality_b = row_quality(draft, b);
    uint16_t from_a = a[column];
    uint16_t from_b = b[column];
    a[column] = from_b;
    b[column] = from_a;
    if (row_quality(draft, a) < quality_a || row_quality(draft, b) < quality_b) {
        a[column] = from_a;
        b[column] = from_b;
    }
}

static void mix(const struct draft *draft, struct columns *columns)
{
    unsigned length = MAX(1, draft->copies * SLOT_COUNT / draft->open_count / WELCOME_PEERS);
    unsigned blocks = SLOT_COUNT / length;
    uint64_t random = 0;
    for (unsigned column = 0; column < draft->copies; column++) {
        for (unsigned block = 0; block < blocks; block++) {
            unsigned other = (unsigned)random_below(&random, blocks);
            for (unsigned i = 0; i < length; i++)
                trade(draft, columns->rows[block * length + i], columns->rows[other * length + i],
                      column);
        }
    }
}

static struct slot_plan plan_row(const struct draft *draft, const uint16_t *row, unsigned turn)
{
    struct slot_plan plan = SLOT_PLAN_EMPTY;
    plan.birth = draft->epoch;
    plan.primary = row[turn % draft->copies];
    for (unsigned i = 1; i < draft->copies; i++) {
        uint16_t seat = row[(turn + i) % draft->copies];
        if (draft_has_room(draft, &plan, seat))
            plan_add_replica(&plan, seat);
    }
    return plan;
}

void draft_fill(struct draft *draft)
{
    CHECK(draft->open_count > 0);
    struct columns *columns = calloc(1, sizeof(*columns));
    CHECK(columns != NULL);
    unsigned at = 0;
    for (unsigned i = 0; i < draft->open_count; i++) {
        struct seat *seat = &draft->seats[draft->open[i]];
        seat->has_data = seat->quota > 0;
        for (int k = 0; k < seat->quota; k++, at++)
            columns->rows[at % SLOT_COUNT][at / SLOT_COUNT] = draft->open[i];
    }
    CHECK(at == draft->copies * SLOT_COUNT);
    mix(draft, columns);
    for (unsigned i = 0; i < SLOT_COUNT; i++)
        draft_set(draft, slot_in_turn(i), plan_row(draft, columns->rows[i], i));
    free(columns);

    bool levelled = true;
    for (unsigned pass = 0; pass < LEVELLING_PASSES && levelled; pass++) {
        levelled = false;
        for (unsigned i = 0; i < SLOT_COUNT; i++)
            levelled |= draft_level_primary(draft, slot_in_turn(i));
    }
}
