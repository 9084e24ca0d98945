#include "control/insight/report.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "api/message.h"

#define NAME_OF(symbol, name) name,
const char *const report_counter_names[] = {SUMMARY_COUNTER_LIST(NAME_OF)};
static const char *const gauge_names[] = {SUMMARY_GAUGE_LIST(NAME_OF)};

static bool read_number(const json_t *request, const char *field, unsigned most, unsigned *number,
                        struct failure *failure)
{
    const json_t *value = json_object_get(request, field);
    if (value == NULL)
        return true;
    if (json_integer_value(value) < 1 || json_integer_value(value) > most)
        return fail_with(failure, "%s must be a whole number from 1 to %u", field, most);
    *number = json_integer_value(value);
    return true;
}

bool insight_query_parse(const json_t *request, struct insight_query *query,
                         struct failure *failure)
{
    const json_t *tenant = json_object_get(request, "tenant");
    *query = (struct insight_query){INSIGHT_DEFAULT_WINDOW, INSIGHT_DEFAULT_TOP,
                                    json_string_value(tenant)};
    if (tenant != NULL && !json_is_null(tenant) && json_string_length(tenant) == 0)
        return fail_with(failure, "tenant must be a name");
    return read_number(request, "seconds", INSIGHT_MAX_WINDOW, &query->seconds, failure) &&
           read_number(request, "top", INSIGHT_MAX_TOP, &query->top, failure);
}

static void set_integer(json_t *object, const char *field, uint64_t number)
{
    json_object_set_new(object, field, json_integer((json_int_t)number));
}

static void set_real(json_t *object, const char *field, double number)
{
    json_object_set_new(object, field,
                        isfinite(number) ? json_real(round(number * 1000) / 1000) : json_null());
}

json_t *report_ratio(uint64_t part, uint64_t whole)
{
    return whole > 0 ? json_real(round(1e6 * (double)part / (double)whole) / 1e6) : json_null();
}

json_t *report_tenant_name(const struct account *account)
{
    return account->name[0] != '\0' ? json_safe_text(bytes_of_text(account->name)) : json_null();
}

static void set_counters(json_t *object, const uint64_t counters[SUMMARY_COUNTER_COUNT])
{
    for (size_t i = 0; i < SUMMARY_COUNTER_COUNT; i++)
        set_integer(object, report_counter_names[i], counters[i]);
}

static void set_gauges(json_t *object, const struct account *account)
{
    for (size_t i = 0; i < SUMMARY_GAUGE_COUNT; i++)
        set_integer(object, gauge_names[i], account->gauges[i]);
}

static void set_rates(json_t *object, const uint64_t *counters, struct window window)
{
    set_counters(object, counters);
    json_object_set_new(object, "requests_per_second",
                        report_ratio(counters[COUNT_REQUESTS], window.to - window.from));
    json_object_set_new(
        object, "hit_rate",
        report_ratio(counters[COUNT_HITS], counters[COUNT_HITS] + counters[COUNT_MISSES]));
}

// Lists the buckets that are not empty. The last has no upper bound.
static json_t *report_latency(const uint64_t latency[LATENCY_NUMBER_COUNT])
{
    json_t *object = json_object();
    uint64_t count = latency_count(latency);
    set_real(object, "p50_us", latency_quantile_us(latency, 0.5));
    set_real(object, "p99_us", latency_quantile_us(latency, 0.99));
    set_real(object, "p999_us", latency_quantile_us(latency, 0.999));
    set_real(object, "max_us", count > 0 ? (double)latency[LATENCY_MAX_NS] / 1000 : NAN);
    set_integer(object, "count", count);
    set_real(object, "sum_us", (double)latency[LATENCY_SUM_NS] / 1000);
    json_t *buckets = json_array();
    for (unsigned i = 0; i < LATENCY_BUCKETS; i++) {
        if (latency[LATENCY_FIRST_BUCKET + i] == 0)
            continue;
        json_t *bucket = json_object();
        set_real(bucket, "le_us",
                 i + 1 < LATENCY_BUCKETS ? (double)latency_bucket_end_ns(i) / 1000 : NAN);
        set_integer(bucket, "count", latency[LATENCY_FIRST_BUCKET + i]);
        json_array_append_new(buckets, bucket);
    }
    json_object_set_new(object, "buckets", buckets);
    return object;
}

static json_t *report_client(const struct item_client *client)
{
    return json_pack("{s:o, s:o}", "address", json_safe_text(client->address), "name",
                     json_safe_text(client->name));
}

static json_t *report_key(const struct item *item)
{
    json_t *row = json_pack("{s:o, s:b, s:o}", "key", json_safe_text(item->key), "truncated",
                            item->numbers[ITEM_FINGERPRINT] != 0, "tenant",
                            report_tenant_name(item->account));
    set_integer(row, "slot", item->numbers[ITEM_SLOT]);
    set_integer(row, "bytes", item->numbers[ITEM_BYTES]);
    if (item->kind == SUMMARY_LARGE_KEY) {
        json_object_set_new(row, "type", json_safe_text(item->detail));
        return row;
    }
    const struct item_client *sender = item_client(item);
    json_t *client = sender != NULL ? report_client(sender) : json_null();
    if (item->kind == SUMMARY_REPLY)
        json_object_set_new(row, "command", json_safe_text(item->detail));
    else if (sender != NULL)
        set_integer(client, "requests", sender->requests);
    json_object_set_new(row, "client", client);
    return row;
}

json_t *report_item(const struct item *item, const struct account *whole)
{
    const uint64_t *numbers = item->numbers;
    const uint64_t *counters = whole->traffic.counters;
    if (item->kind == SUMMARY_OPENER)
        return json_pack("{s:o, s:I}", "address", json_safe_text(item->clients[0].address),
                         "connections_opened", (json_int_t)numbers[ITEM_REQUESTS]);
    json_t *row = item->kind == SUMMARY_CLIENT ? report_client(item->clients) : report_key(item);
    if (item->kind == SUMMARY_CLIENT) {
        json_object_set_new(row, "tenant", report_tenant_name(item->account));
        set_integer(row, "bytes", numbers[ITEM_BYTES]);
        set_integer(row, "errors", numbers[ITEM_ERRORS]);
    } else if (item->kind != SUMMARY_KEY) {
        return row;
    }
    set_integer(row, "requests", numbers[ITEM_REQUESTS]);
    json_object_set_new(
        row, "share",
        report_ratio(numbers[ITEM_REQUESTS],
                     counters[item->kind == SUMMARY_KEY ? COUNT_KEY_USES : COUNT_REQUESTS]));
    json_object_set_new(
        row, "byte_share",
        report_ratio(numbers[ITEM_BYTES], counters[COUNT_BYTES_IN] + counters[COUNT_BYTES_OUT]));
    return row;
}

json_t *report_account(const struct account *account, const struct account *whole,
                       struct window window)
{
    const uint64_t *counters = account->traffic.counters;
    json_t *row = json_pack("{s:o}", "name", report_tenant_name(account));
    set_rates(row, counters, window);
    json_object_set_new(
        row, "share",
        report_ratio(counters[COUNT_REQUESTS], whole->traffic.counters[COUNT_REQUESTS]));
    set_real(row, "p99_us", latency_quantile_us(account->traffic.latency, 0.99));
    set_gauges(row, account);
    return row;
}

static int compare_accounts(const void *first, const void *second)
{
    const struct account *a = *(struct account *const *)first;
    const struct account *b = *(struct account *const *)second;
    uint64_t of_a = a->traffic.counters[COUNT_REQUESTS];
    uint64_t of_b = b->traffic.counters[COUNT_REQUESTS];
    return of_a != of_b ? (of_a < of_b ? 1 : -1) : strcmp(a->name, b->name);
}

static json_t *report_tenants(struct digest *digest, struct window window)
{
    json_t *rows = json_array();
    if (digest->account_count > 1)
        qsort(digest->accounts, digest->account_count, sizeof(struct account *), compare_accounts);
    for (size_t i = 0; i < digest->account_count; i++) {
        if (digest->accounts[i]->name[0] != '\0')
            json_array_append_new(rows, report_account(digest->accounts[i], &digest->box, window));
    }
    return rows;
}

json_t *report_digest(struct digest *digest, struct window window,
                      const struct insight_query *query)
{
    static const struct {
        const char *field;
        enum summary_kind kind;
        enum item_number by;
    } lists[] = {
        {"top_keys", SUMMARY_KEY, ITEM_REQUESTS},
        {"top_keys_by_bytes", SUMMARY_KEY, ITEM_BYTES},
        {"top_clients", SUMMARY_CLIENT, ITEM_REQUESTS},
        {"largest_keys", SUMMARY_LARGE_KEY, ITEM_BYTES},
        {"largest_replies", SUMMARY_REPLY, ITEM_BYTES},
    };
    json_t *report =
        json_pack("{s:s?, s:I, s:I, s:I}", "tenant", query->tenant, "from", (json_int_t)window.from,
                  "to", (json_int_t)window.to, "seconds", (json_int_t)(window.to - window.from));
    set_rates(report, digest->box.traffic.counters, window);
    const struct account *own = query->tenant ? digest_account(digest, query->tenant) : NULL;
    set_integer(report, "unique_keys",
                (uint64_t)digest_unique_keys(digest, own != NULL ? own : &digest->box));
    json_object_set_new(report, "latency", report_latency(digest->box.traffic.latency));
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        struct item_list list = digest_sorted(digest, lists[i].kind, lists[i].by);
        json_t *rows = json_array();
        for (size_t place = 0; place < MIN(list.count, query->top); place++)
            json_array_append_new(rows, report_item(list.items[place], &digest->box));
        json_object_set_new(report, lists[i].field, rows);
    }
    json_object_set_new(report, "tenants", report_tenants(digest, window));
    return report;
}

json_t *report_window(const struct ledger *ledger, const struct insight_query *query,
                      int64_t now_ms)
{
    struct digest digest = {0};
    struct window window = ledger_read(ledger, ledger_now(ledger, now_ms), query->seconds,
                                       &(struct intake){.tenant = query->tenant}, &digest);
    json_t *report = report_digest(&digest, window, query);
    digest_clear(&digest);
    const struct series *series = ledger_series(ledger, query->tenant, window.to - window.from);
    set_integer(report, "peak_per_second", series_sum(series, window.from, window.to).peak);
    json_object_set_new(report, "findings",
                        findings_list(&ledger->findings, query->tenant, window.from, window.to));
    return report;
}

json_t *report_history(const struct ledger *ledger, const struct insight_query *query,
                       int64_t now_ms)
{
    const struct series *series = ledger_series(ledger, query->tenant, query->seconds);
    int64_t to = ledger_now(ledger, now_ms);
    json_t *points = json_array();
    // A step that has not ended would look like a fall in traffic.
    for (int64_t time = roundup(MAX(to - query->seconds, ledger->since), series->step);
         time + series->step <= to; time += series->step) {
        struct point point = series_at(series, time);
        json_t *row = json_pack("{s:I}", "time", (json_int_t)time);
        set_counters(row, point.counters);
        set_integer(row, "peak_per_second", point.peak);
        set_real(row, "p50_us", point.p50_us);
        set_real(row, "p99_us", point.p99_us);
        json_array_append_new(points, row);
    }
    return json_pack("{s:s?, s:I, s:o}", "tenant", query->tenant, "step", (json_int_t)series->step,
                     "points", points);
}

static json_t *set_total(json_t *object, const struct traffic *total)
{
    set_counters(object, total->counters);
    json_object_set_new(object, "latency", report_latency(total->latency));
    return object;
}

json_t *report_totals(const struct ledger *ledger, int64_t now_ms)
{
    struct digest gauges = {0};
    digest_absorb(&gauges, summary_bytes(ledger->gauges), &(struct intake){0});
    json_t *tenants = json_array();
    for (size_t i = 0; i < ledger->tenant_count; i++) {
        const struct account *account = digest_account(&gauges, ledger->tenants[i]->name);
        json_t *row = json_pack("{s:o}", "name", report_tenant_name(account));
        set_gauges(row, account);
        json_array_append_new(tenants, set_total(row, &ledger->tenants[i]->total));
    }
    digest_clear(&gauges);
    return set_total(json_pack("{s:I, s:I, s:o, s:o}", "since", (json_int_t)ledger->since,
                               "history_bytes", (json_int_t)ledger_bytes(ledger), "findings",
                               findings_count(&ledger->findings, ledger_now(ledger, now_ms)),
                               "tenants", tenants),
                     &ledger->total);
}
