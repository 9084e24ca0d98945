// How many copies each node should hold. They are shared among domains by capacity, as far as a
// slot's copies can stay in different domains, and then among each domain's nodes.
#include <stdlib.h>
#include <sys/param.h>

#include "control/cluster/draft.h"

struct claim {
    double weight;
    int most;
    int held;
    int share;
    double fraction;
    struct seat *seat; // for a domain, NULL
    unsigned order;
};

static int compare_orders(const void *a, const void *b)
{
    return (int)((const struct claim *)a)->order - (int)((const struct claim *)b)->order;
}

static int compare_tightness(const void *first, const void *second)
{
    const struct claim *a = first;
    const struct claim *b = second;
    double order = a->most * b->weight - b->most * a->weight;
    return order != 0 ? (order > 0) - (order < 0) : compare_orders(a, b);
}

// Rounding up goes first to those that hold that much already, which saves a move.
static int compare_for_rounding(const void *first, const void *second)
{
    const struct claim *a = first;
    const struct claim *b = second;
    int keeps = (b->fraction > 0 && b->held > b->share) - (a->fraction > 0 && a->held > a->share);
    if (keeps != 0)
        return keeps;
    if (a->fraction != b->fraction)
        return a->fraction < b->fraction ? 1 : -1;
    return compare_orders(a, b);
}

// Shares `total` in proportion to weight, giving nobody more than its most.
static void apportion(struct claim *claims, size_t count, int total)
{
    double weight = 0;
    for (size_t i = 0; i < count; i++) {
        claims[i].order = (unsigned)i;
        weight += claims[i].weight;
    }
    qsort(claims, count, sizeof(*claims), compare_tightness);
    double rest = total;
    for (size_t i = 0; i < count; i++) {
        struct claim *claim = &claims[i];
        double exact = rest * claim->weight / weight;
        if (exact >= claim->most) {
            exact = claim->most;
            rest -= exact;
            weight -= claim->weight;
        }
        claim->share = (int)exact;
        claim->fraction = exact - claim->share;
        total -= claim->share;
    }
    qsort(claims, count, sizeof(*claims), compare_for_rounding);
    for (size_t i = 0; i < count && total > 0; i++) {
        if (claims[i].share < claims[i].most) {
            claims[i].share++;
            total--;
        }
    }
    qsort(claims, count, sizeof(*claims), compare_orders);
}

static int compare_domains(const void *first, const void *second)
{
    const struct seat *a = ((const struct claim *)first)->seat;
    const struct seat *b = ((const struct claim *)second)->seat;
    return a->domain != b->domain ? (int)a->domain - (int)b->domain : (int)(a - b);
}

static size_t domain_size(const struct claim *nodes, size_t count)
{
    size_t size = 1;
    while (size < count && nodes[size].seat->domain == nodes[0].seat->domain)
        size++;
    return size;
}

static void share_out(struct draft *draft, struct claim *nodes, size_t count, struct claim *domains)
{
    qsort(nodes, count, sizeof(*nodes), compare_domains);
    for (size_t at = 0; at < count; draft->domain_count++) {
        struct claim *domain = &domains[draft->domain_count];
        for (size_t end = at + domain_size(&nodes[at], count - at); at < end; at++) {
            domain->weight += nodes[at].weight;
            domain->held += nodes[at].held;
            domain->most += SLOT_COUNT;
        }
    }
    int copies_in_one = MAX(1, (int)draft->copies - (int)draft->domain_count + 1);
    for (unsigned i = 0; i < draft->domain_count; i++)
        domains[i].most = MIN(domains[i].most, copies_in_one * SLOT_COUNT);
    apportion(domains, draft->domain_count, (int)draft->copies * SLOT_COUNT);
    for (size_t at = 0, size; at < count; at += size) {
        size = domain_size(&nodes[at], count - at);
        apportion(&nodes[at], size, domains++->share);
    }
}

void draft_set_quotas(struct draft *draft)
{
    struct claim *claims = calloc(2 * draft->seat_count + 1, sizeof(*claims));
    CHECK(claims != NULL);
    unsigned count = 0;
    for (unsigned i = 0; i < draft->seat_count; i++) {
        struct seat *seat = &draft->seats[i];
        const struct planner_node *node = seat->node;
        // One that holds data keeps its share while its daemon is away.
        bool can_take = node->presence == NODE_PRESENT && !node->resting;
        seat->counted = node->serves && !seat->dead && (can_take || seat->has_data);
        seat->open = seat->counted && can_take;
        if (seat->counted)
            claims[count++] = (struct claim){.weight = (double)(node->capacity >> 20 ?: 1),
                                             .most = SLOT_COUNT,
                                             .held = seat->load,
                                             .seat = seat};
    }
    draft->copies = MIN(draft->input->copies, count);
    share_out(draft, claims, count, claims + count);
    for (unsigned i = 0; i < count; i++) {
        struct seat *seat = claims[i].seat;
        seat->quota = claims[i].share;
        if (seat->open)
            draft->open[draft->open_count++] = (uint16_t)(seat - draft->seats);
    }
    free(claims);
}
