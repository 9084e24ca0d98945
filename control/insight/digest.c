#include "control/insight/digest.h"

#include <math.h>
#include <search.h>
#include <stdlib.h>
#include <sys/param.h>

#include "api/tenant_fields.h"
#include "base/compiler.h"
#include "control/common/allocate.h"

// Makes room for one more pointer in an array that doubles.
static void *grow(void *array, size_t count)
{
    if (powerof2(count))
        array = reallocarray(array, MAX(2 * count, 1), sizeof(void *));
    CHECK(array != NULL);
    return array;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

_Static_assert(offsetof(struct account, name) == 0, "an account is found by its name");

struct account *digest_account(const struct digest *digest, const char *tenant)
{
    struct account **found = tfind(tenant, &digest->account_tree, compare_names);
    return found != NULL ? *found : NULL;
}

static struct account *open_account(struct digest *digest, struct bytes tenant)
{
    char name[TENANT_MAX_NAME + 1] = "";
    memcpy(name, tenant.data, tenant.length);
    struct account *account = digest_account(digest, name);
    if (account == NULL) {
        account = control_allocate(sizeof(*account));
        memcpy(account->name, name, sizeof(name));
        CHECK(tsearch(account, &digest->account_tree, compare_names) != NULL);
        digest->accounts = grow(digest->accounts, digest->account_count);
        digest->accounts[digest->account_count++] = account;
    }
    return account;
}

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int compare_bytes(struct bytes a, struct bytes b)
{
    int order = memcmp(a.data, b.data, MIN(a.length, b.length));
    return order != 0 ? order : compare_numbers(a.length, b.length);
}

static struct bytes item_name(const struct item *item)
{
    bool is_client = item->kind == SUMMARY_CLIENT || item->kind == SUMMARY_OPENER;
    return is_client ? item->clients[0].address : item->key;
}

static int compare_identities(const void *first, const void *second)
{
    const struct item *a = first;
    const struct item *b = second;
    int order = compare_numbers(a->kind, b->kind);
    order = order != 0 ? order : compare_bytes(item_name(a), item_name(b));
    order = order != 0 ? order : strcmp(a->account->name, b->account->name);
    order = order != 0 ? order : compare_bytes(a->detail, b->detail);
    return order != 0 ? order
                      : compare_numbers(a->numbers[ITEM_FINGERPRINT], b->numbers[ITEM_FINGERPRINT]);
}

// A newcomer takes the place of the least busy, so a steady sender outlasts passing ones.
static void add_sender(struct item *item, struct item_client sender)
{
    struct item_client *least = item->clients;
    for (struct item_client *known = item->clients; known < item->clients + DIGEST_SENDERS;
         known++) {
        if (known->requests > 0 && bytes_equal(known->address, sender.address)) {
            known->requests += sender.requests;
            known->name = sender.name.length > 0 ? sender.name : known->name;
            return;
        }
        least = known->requests < least->requests ? known : least;
    }
    *least = sender;
}

static void merge_item(struct item *item, const struct item *more)
{
    if (item->kind == SUMMARY_REPLY || item->kind == SUMMARY_LARGE_KEY) {
        if (more->numbers[ITEM_BYTES] >= item->numbers[ITEM_BYTES])
            *item = *more;
        return;
    }
    item->numbers[ITEM_REQUESTS] += more->numbers[ITEM_REQUESTS];
    item->numbers[ITEM_BYTES] += more->numbers[ITEM_BYTES];
    item->numbers[ITEM_ERRORS] += more->numbers[ITEM_ERRORS];
    if (item->kind == SUMMARY_KEY && more->clients[0].requests > 0)
        add_sender(item, more->clients[0]);
    else if (item->kind == SUMMARY_CLIENT && more->clients[0].name.length > 0)
        item->clients[0].name = more->clients[0].name;
}

static void absorb_item(struct digest *digest, struct account *account,
                        const struct summary_record *record)
{
    struct item item = {
        .kind = record->kind,
        .account = account,
        .key = record->texts[ITEM_KEY],
        .detail = record->texts[ITEM_DETAIL],
        .clients = {{record->texts[ITEM_ADDRESS], record->texts[ITEM_CLIENT_NAME],
                     record->numbers[ITEM_SENDER_REQUESTS]}},
    };
    memcpy(item.numbers, record->numbers, sizeof(item.numbers));
    struct item **found = tsearch(&item, &digest->item_tree, compare_identities);
    CHECK(found != NULL);
    if (*found != &item) {
        merge_item(*found, &item);
        return;
    }
    *found = memcpy(control_allocate(sizeof(item)), &item, sizeof(item));
    struct item_list *list = &digest->lists[record->kind];
    list->items = grow(list->items, list->count);
    list->items[list->count++] = *found;
}

static void absorb_uniques(struct account *account, const struct summary_record *record)
{
    unsigned precision = uniques_precision(record);
    if (precision == UNIQUES_FINE_PRECISION) {
        if (account->fine == NULL)
            account->fine = control_allocate(UNIQUES_FINE_SIZE);
        uniques_absorb(account->fine, precision, record);
    } else if (precision > 0) {
        if (account->coarse == NULL) {
            account->coarse = control_allocate((size_t)1 << precision);
            account->coarse_precision = precision;
        } else if (precision < account->coarse_precision) {
            uniques_fold(account->coarse, precision, account->coarse, account->coarse_precision);
            account->coarse_precision = precision;
        }
        uniques_absorb(account->coarse, account->coarse_precision, record);
    }
}

static void add_numbers(uint64_t *sums, const uint64_t *numbers, size_t count, unsigned skipped)
{
    for (size_t i = 0; i < count; i++)
        sums[i] += (uint64_t)skipped >> i & 1 ? 0 : numbers[i];
}

void latency_add(uint64_t sums[LATENCY_NUMBER_COUNT], const uint64_t latency[LATENCY_NUMBER_COUNT])
{
    add_numbers(sums, latency, LATENCY_NUMBER_COUNT, 1U << LATENCY_MAX_NS);
    sums[LATENCY_MAX_NS] = MAX(sums[LATENCY_MAX_NS], latency[LATENCY_MAX_NS]);
}

void traffic_add(struct traffic *sum, const struct traffic *traffic)
{
    add_numbers(sum->counters, traffic->counters, SUMMARY_COUNTER_COUNT, 0);
    latency_add(sum->latency, traffic->latency);
}

static void absorb_numbers(struct account *account, const struct summary_record *record,
                           const struct intake *intake)
{
    const uint64_t *numbers = record->numbers;
    if (record->kind == SUMMARY_COUNTERS) {
        add_numbers(account->traffic.counters, numbers, SUMMARY_COUNTER_COUNT,
                    intake->skipped_counters);
    } else if (record->kind == SUMMARY_LATENCY) {
        latency_add(account->traffic.latency, numbers);
    } else if (record->kind == SUMMARY_TICKS) {
        add_numbers(account->ticks, numbers, SUMMARY_TICK_COUNT, 0);
    } else {
        // Each node has a share of a memory quota, while each proxy has the other limits whole.
        add_numbers(account->gauges, numbers, GAUGE_RATE_LIMIT, intake->skipped_gauges);
        for (size_t i = GAUGE_RATE_LIMIT; i < SUMMARY_GAUGE_COUNT; i++)
            account->gauges[i] = MAX(account->gauges[i], numbers[i]);
        account->has_gauges = true;
    }
}

bool digest_absorb(struct digest *digest, struct bytes summary, const struct intake *intake)
{
    struct summary_record record;
    while (summary_read(&summary, &record)) {
        if (!tenant_name_is_sound(record.tenant))
            return false;
        if (intake->skipped_kinds >> record.kind & 1 || record.kind > SUMMARY_LARGE_KEY ||
            (intake->tenant != NULL && !bytes_equal(record.tenant, bytes_of_text(intake->tenant))))
            continue;
        struct account *account = open_account(digest, record.tenant);
        if (record.kind >= SUMMARY_KEY) {
            absorb_item(digest, account, &record);
        } else if (record.kind == SUMMARY_UNIQUES) {
            absorb_uniques(account, &record);
        } else {
            absorb_numbers(account, &record, intake);
            absorb_numbers(&digest->box, &record, intake);
        }
    }
    return summary.length == 0;
}

static void free_registers(struct account *account)
{
    free(account->fine);
    free(account->coarse);
    account->fine = account->coarse = NULL;
}

void digest_clear(struct digest *digest)
{
    for (size_t i = 0; i < digest->account_count; i++)
        free_registers(digest->accounts[i]);
    for (size_t kind = 0; kind < SUMMARY_KIND_COUNT; kind++)
        free(digest->lists[kind].items);
    tdestroy(digest->item_tree, free);
    tdestroy(digest->account_tree, free);
    free(digest->accounts);
    *digest = (struct digest){0};
}

static void pool_fine_registers(const struct digest *digest, uint8_t *registers)
{
    for (size_t i = 0; i < digest->account_count; i++) {
        if (digest->accounts[i]->fine != NULL)
            uniques_fold(registers, UNIQUES_FINE_PRECISION, digest->accounts[i]->fine,
                         UNIQUES_FINE_PRECISION);
    }
}

void digest_pool_uniques(struct digest *digest)
{
    uint8_t *pooled = control_allocate(UNIQUES_FINE_SIZE);
    pool_fine_registers(digest, pooled);
    for (size_t i = 0; i < digest->account_count; i++)
        free_registers(digest->accounts[i]);
    open_account(digest, BYTES(""))->fine = pooled;
}

double digest_unique_keys(const struct digest *digest, const struct account *account)
{
    uint8_t registers[UNIQUES_FINE_SIZE] = {0};
    unsigned precision = account->coarse ? account->coarse_precision : UNIQUES_FINE_PRECISION;
    if (account == &digest->box)
        pool_fine_registers(digest, registers);
    if (account->fine != NULL)
        uniques_fold(registers, precision, account->fine, UNIQUES_FINE_PRECISION);
    if (account->coarse != NULL)
        uniques_fold(registers, precision, account->coarse, precision);
    return round(uniques_estimate(registers, precision));
}

static struct summary_scale own_scale(const struct account *account)
{
    const uint64_t *counters = account->traffic.counters;
    return summary_scale_of(counters[COUNT_KEY_USES],
                            counters[COUNT_BYTES_IN] + counters[COUNT_BYTES_OUT]);
}

struct summary_scale digest_scale(const struct digest *digest, const struct account *account)
{
    return summary_scale_join(own_scale(&digest->box), own_scale(account), digest->account_count);
}

static int compare_ranks(const void *first, const void *second)
{
    const struct item *a = *(struct item *const *)first;
    const struct item *b = *(struct item *const *)second;
    return a->rank != b->rank ? (a->rank < b->rank ? 1 : -1) : compare_identities(a, b);
}

void item_list_sort(struct item_list list)
{
    if (list.count > 1)
        qsort(list.items, list.count, sizeof(struct item *), compare_ranks);
}

struct item_list digest_sorted(struct digest *digest, enum summary_kind kind, enum item_number by)
{
    struct item_list list = digest->lists[kind];
    for (size_t i = 0; i < list.count; i++)
        list.items[i]->rank = (double)list.items[i]->numbers[by];
    item_list_sort(list);
    return list;
}

void digest_find_top_keys(struct digest *digest)
{
    struct item_list keys = digest_sorted(digest, SUMMARY_KEY, ITEM_REQUESTS);
    for (size_t i = 0; i < keys.count; i++) {
        const struct item **top = keys.items[i]->account->top_keys;
        size_t place = 0;
        while (place < ACCOUNT_TOP_KEYS && top[place] != NULL)
            place++;
        if (place < ACCOUNT_TOP_KEYS)
            top[place] = keys.items[i];
    }
}

const struct item *digest_client(const struct digest *digest, struct account *account,
                                 struct bytes address)
{
    struct item sought = {SUMMARY_CLIENT, account, .detail = BYTES(""),
                          .clients = {{.address = address}}};
    struct item **found = tfind(&sought, &digest->item_tree, compare_identities);
    return found != NULL ? *found : NULL;
}

const struct item_client *item_client(const struct item *item)
{
    const struct item_client *busiest = item->clients;
    for (size_t i = 1; i < DIGEST_SENDERS; i++)
        busiest = item->clients[i].requests > busiest->requests ? &item->clients[i] : busiest;
    return busiest->address.length > 0 ? busiest : NULL;
}

uint64_t latency_count(const uint64_t latency[LATENCY_NUMBER_COUNT])
{
    uint64_t count = 0;
    for (size_t i = 0; i < LATENCY_BUCKETS; i++)
        count += latency[LATENCY_FIRST_BUCKET + i];
    return count;
}

double latency_quantile_us(const uint64_t latency[LATENCY_NUMBER_COUNT], double quantile)
{
    double left = (double)latency_count(latency) * quantile;
    double start = 0;
    for (unsigned i = 0; i < LATENCY_BUCKETS; i++) {
        double count = (double)latency[LATENCY_FIRST_BUCKET + i];
        double end = (double)MIN(latency_bucket_end_ns(i), latency[LATENCY_MAX_NS]);
        if (count > 0 && left <= count)
            return round((start + (end - start) * left / count) / 10) / 100;
        left -= count;
        start = end;
    }
    return NAN;
}
