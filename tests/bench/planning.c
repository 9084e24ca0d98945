// Times the planner on a simulated cluster, and compares its moves with the fewest that would
// balance it. Prints a line of JSON for each event.
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/decimal.h"
#include "tests/bench/planner_model.h"

#define DOMAINS 50

// With equal nodes, each must end with the mean, rounded up or down.
static unsigned fewest_copies(const struct model *model)
{
    unsigned slots[CLUSTER_MAX_MEMBERS];
    model_count_slots(model, slots);
    unsigned serving = 0;
    for (unsigned i = 0; i < model->input.node_count; i++)
        serving += model->nodes[i].serves && model->nodes[i].presence != NODE_ENDED;
    CHECK(serving > 0);
    unsigned total = model->input.copies * SLOT_COUNT;
    unsigned mean = total / serving;
    unsigned kept = 0;
    unsigned above = 0;
    for (unsigned i = 0; i < model->input.node_count; i++) {
        if (model->nodes[i].serves && model->nodes[i].presence != NODE_ENDED) {
            kept += MIN(slots[i], mean);
            above += slots[i] > mean;
        }
    }
    return total - kept - MIN(above, total % serving);
}

static void measure(struct model *model, const char *event)
{
    unsigned fewest = model->map.epoch != 0 ? fewest_copies(model) : 0;
    uint64_t slowest_ns = 0;
    unsigned maps = 0;
    model->copies_made = 0;
    for (;; maps++) {
        uint64_t started_ns = clock_monotonic_ns();
        bool has_next = model_plan(model);
        slowest_ns = MAX(slowest_ns, clock_monotonic_ns() - started_ns);
        if (!has_next)
            break;
        model_accept(model);
    }
    printf("{\"event\": \"%s\", \"slowest_plan_ms\": %.1f, \"maps\": %u, \"copies\": %u, "
           "\"fewest_copies\": %u, \"most_peers\": %u}\n",
           event, (double)slowest_ns / NS_PER_MS, maps, model->copies_made, fewest,
           model_most_peers(model));
}

static void add_nodes(struct model *model, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        model_add(model, model->input.node_count % DOMAINS, 64);
}

int main(int argc, char **argv)
{
    int64_t count = 10000;
    int64_t copies = 2;
    if (argc > 3 || (argc > 1 && !decimal_parse(bytes_of_text(argv[1]), &count)) ||
        (argc > 2 && !decimal_parse(bytes_of_text(argv[2]), &copies)) || count < 10 ||
        count > 12000 || copies < 1 || copies > CLUSTER_MAX_COPIES) {
        fputs("Usage: planning [NODES, 10 to 12000] [COPIES, 1 to 3]\n", stderr);
        return EXIT_FAILURE;
    }
    struct model *model = model_create((unsigned)copies);
    add_nodes(model, (unsigned)count);
    measure(model, "first map");
    add_nodes(model, 1);
    measure(model, "add a node");
    model->nodes[1].presence = NODE_ENDED;
    measure(model, "lose a node");
    add_nodes(model, (unsigned)count / 10);
    measure(model, "add a tenth");
    for (unsigned i = 0; i < count / 10; i++)
        model->nodes[i + 2].serves = false;
    measure(model, "drain a tenth");
    for (unsigned i = 0; i < model->input.node_count; i += DOMAINS)
        model->nodes[i].presence = NODE_ENDED;
    measure(model, "lose a rack");
    model_destroy(model);
    return EXIT_SUCCESS;
}
