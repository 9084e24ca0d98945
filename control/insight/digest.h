// Merges summaries: of several cores, several seconds or several boxes. A digest borrows keys and
// names from the summaries that it has absorbed, so they must outlive it.
#pragma once

#include "api/tenant.h"
#include "api/uniques.h"

#define DIGEST_SENDERS 4
#define ACCOUNT_TOP_KEYS 6

struct traffic {
    uint64_t counters[SUMMARY_COUNTER_COUNT];
    uint64_t latency[LATENCY_NUMBER_COUNT];
};

// One tenant's part, or the whole box's.
struct account {
    char name[TENANT_MAX_NAME + 1];
    struct traffic traffic;
    uint64_t gauges[SUMMARY_GAUGE_COUNT];
    uint64_t ticks[SUMMARY_TICK_COUNT];
    bool has_gauges;
    // Fine registers make up the box's count. Coarse ones are for the tenant's alone.
    uint8_t *fine;
    uint8_t *coarse;
    unsigned coarse_precision;
    const struct item *top_keys[ACCOUNT_TOP_KEYS]; // see digest_find_top_keys
};

struct item_client {
    struct bytes address;
    struct bytes name;
    uint64_t requests;
};

struct item {
    enum summary_kind kind;
    struct account *account;
    struct bytes key;
    struct bytes detail;
    uint64_t numbers[ITEM_NUMBER_COUNT];
    // For a key, its busiest senders. For the rest, only the first is used.
    struct item_client clients[DIGEST_SENDERS];
    double rank; // scratch, for sorting
};

struct item_list {
    struct item **items;
    size_t count;
};

// Starts zeroed.
struct digest {
    struct account box; // has every tenant's numbers, and no registers
    struct account **accounts;
    size_t account_count;
    struct item_list lists[SUMMARY_KIND_COUNT];
    void *account_tree;
    void *item_tree;
};

// Which records to absorb. Each mask has a bit for each member of its enum.
struct intake {
    const char *tenant; // NULL for all
    unsigned skipped_kinds;
    unsigned skipped_counters;
    unsigned skipped_gauges;
};

// False if the summary is damaged. What came before the damage has been absorbed.
bool digest_absorb(struct digest *digest, struct bytes summary, const struct intake *intake);
void digest_clear(struct digest *digest);

// NULL if the digest has nothing of that tenant's.
struct account *digest_account(const struct digest *digest, const char *tenant);
// Of a tenant, or of the digest's box.
double digest_unique_keys(const struct digest *digest, const struct account *account);
// Puts all fine registers under the box's name, and drops the coarse ones.
void digest_pool_uniques(struct digest *digest);
struct summary_scale digest_scale(const struct digest *digest, const struct account *account);

// Largest first. The list is the digest's, and sorting it again changes it.
struct item_list digest_sorted(struct digest *digest, enum summary_kind kind, enum item_number by);
// Gives each account its keys with the most requests, and NULL after the last.
void digest_find_top_keys(struct digest *digest);
// NULL if the digest does not have that client.
const struct item *digest_client(const struct digest *digest, struct account *account,
                                 struct bytes address);
// By `rank`, largest first.
void item_list_sort(struct item_list list);
// NULL if no client is known.
const struct item_client *item_client(const struct item *item);

struct summary {
    char *data; // for its holder to free
    size_t length;
};

static inline struct bytes summary_bytes(struct summary summary)
{
    return (struct bytes){summary.data, summary.length};
}

// Leaves out the light items, and keeps about `most_keys` keys and a few more for each tenant. The
// note may be empty.
struct summary digest_encode(struct digest *digest, unsigned skipped_kinds, size_t most_keys,
                             struct bytes note);

void traffic_add(struct traffic *sum, const struct traffic *traffic);
void latency_add(uint64_t sums[LATENCY_NUMBER_COUNT], const uint64_t latency[LATENCY_NUMBER_COUNT]);
uint64_t latency_count(const uint64_t latency[LATENCY_NUMBER_COUNT]);
// In microseconds, by interpolation within a bucket. NAN if there were no requests.
double latency_quantile_us(const uint64_t latency[LATENCY_NUMBER_COUNT], double quantile);
