#include "insight/largest.h"

#include <sys/param.h>

#include "commands/keys.h"

// Work is counted in entries, which take about 25 ns each since a bucket's are fetched together.
#define NS_FOR_EACH_WORK (200 * 25)
#define MOST_CREDIT 12000
#define NODE_WORK 4
// A tree is measured exactly up to this many nodes, and by a sample beyond.
#define EXACT_NODES 128
#define FIRST_SAMPLE 16

static size_t key_count(unsigned favoured, unsigned per_tenant, unsigned tenants)
{
    return MIN(tenants, favoured) * LARGEST_OF_FAVOURED +
           (tenants - MIN(tenants, favoured)) * per_tenant;
}

size_t largest_size(const struct recorder_plan *plan)
{
    size_t keys = key_count(plan->favoured, plan->largest_keys, TENANT_MAX_COUNT);
    return roundup(sizeof(struct largest) + keys * sizeof(struct large_key), CACHE_LINE);
}

struct largest *largest_create(void *memory, const struct recorder_plan *plan)
{
    struct largest *largest = memory;
    largest->favoured = plan->favoured;
    largest->per_tenant = plan->largest_keys;
    return largest;
}

// A tenant's list ends where the next one's starts.
static struct large_key *list_of(struct largest *largest, unsigned tenant)
{
    return largest->keys + key_count(largest->favoured, largest->per_tenant, tenant);
}

// Measures `sample` children of each node, and half as many on the next level. Gives up, with a
// result of no use, once `*nodes_left` is below 0.
static uint64_t measure(const struct arena *arena, arena_ref ref, unsigned sample, int *nodes_left)
{
    if (ref == 0 || --*nodes_left < 0)
        return 0;
    const struct node *node = node_at(arena, ref);
    uint64_t size = arena_class_of(arena, node)->size;
    unsigned count = MIN(node->links, sample);
    uint64_t below = 0;
    for (unsigned i = 0; i < count && *nodes_left >= 0; i++)
        below += measure(arena, node->link[(2 * i + 1) * node->links / (2 * count)],
                         2 * count > sample ? MAX(sample / 2, 1) : sample, nodes_left);
    return count > 0 ? size + below * node->links / count : size;
}

static uint64_t tree_size(struct largest *largest, const struct arena *arena, arena_ref root)
{
    int left = EXACT_NODES;
    uint64_t size = measure(arena, root, UINT32_MAX, &left);
    largest->credit -= (int64_t)NODE_WORK * (EXACT_NODES - left);
    if (left < 0) {
        left = INT32_MAX;
        size = measure(arena, root, FIRST_SAMPLE, &left);
        largest->credit -= (int64_t)NODE_WORK * (INT32_MAX - left);
    }
    return size;
}

static struct large_key *smallest_of(struct largest *largest, unsigned tenant)
{
    struct large_key *smallest = list_of(largest, tenant);
    for (struct large_key *key = smallest; key < list_of(largest, tenant + 1); key++)
        smallest = key->bytes < smallest->bytes ? key : smallest;
    return smallest;
}

static void consider(struct largest *largest, const struct store *store, const struct entry *entry)
{
    uint64_t bytes = arena_class_of(&store->arena, entry)->size;
    if (entry->rooted)
        bytes += tree_size(largest, &store->arena, *entry->root);
    if (bytes <= largest->floor || store_has_expired(store, entry))
        return;
    struct large_key *place = smallest_of(largest, largest->tenant);
    place->bytes = bytes;
    place->type = entry->type;
    key_label_write(&place->key, entry_key(entry));
    largest->floor = smallest_of(largest, largest->tenant)->bytes;
    largest->credit -= NODE_WORK;
}

static void sweep_bucket(struct largest *largest, const struct store *store)
{
    struct entry *entries[INDEX_BUCKET_SLOTS];
    uint64_t next = largest->position;
    size_t count = index_sample(&store->keyspaces[largest->tenant].index, &next, entries);
    for (; largest->passed < count; largest->passed++, largest->credit--) {
        if (largest->credit <= 0)
            return;
        consider(largest, store, entries[largest->passed]);
    }
    largest->credit--;
    largest->passed = 0;
    largest->position = next;
    if (next == 0) {
        largest->tenant = store_next_tenant(store, largest->tenant + 1);
        largest->floor = 0;
    }
}

void largest_sweep(struct largest *largest, const struct store *store, uint64_t now_ns)
{
    int64_t earned = (int64_t)((now_ns - largest->last_slice_ns) / NS_FOR_EACH_WORK);
    if (earned == 0)
        return;
    largest->last_slice_ns = now_ns;
    if (largest_is_done(largest))
        return;
    largest->credit = MIN(MIN(largest->credit, 0) + earned, MOST_CREDIT);
    while (largest->credit > 0 && largest->tenant < TENANT_MAX_COUNT)
        sweep_bucket(largest, store);
    if (largest->tenant == TENANT_MAX_COUNT) {
        largest->tenant = TENANT_DEFAULT;
        atomic_store_explicit(&largest->is_done, true, memory_order_release);
    }
}

void largest_take(struct largest *largest, const struct tenant_namer *namer,
                  struct summary_writer *writer)
{
    for (unsigned tenant = 0; tenant < TENANT_MAX_COUNT; tenant++) {
        for (struct large_key *key = list_of(largest, tenant); key < list_of(largest, tenant + 1);
             key++) {
            if (key->bytes == 0)
                continue;
            struct summary_record record = {
                SUMMARY_LARGE_KEY, tenant_namer_name(namer, tenant),
                .texts = {[ITEM_DETAIL] = bytes_of_text(value_type_name(key->type))},
                .numbers = {[ITEM_BYTES] = key->bytes}};
            record_set_key(&record, &key->key);
            if (record.tenant.length > 0)
                summary_write(writer, &record);
            key->bytes = 0;
        }
    }
    atomic_store_explicit(&largest->is_done, false, memory_order_release);
}
