// Runs seeded traffic through cores' recorders and the daemon's ledger, beside exact counts.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/decimal.h"
#include "base/random.h"
#include "control/common/allocate.h"
#include "control/insight/cluster_report.h"
#include "control/insight/detect.h"
#include "insight/collector.h"
#include "store/index.h"
#include "tests/unit/unit.h"

#define MOST_CORES 4
#define MOST_KEYS 200000
#define START_MS INT64_C(1800000000000)
#define SUMMARY_ROOM ((size_t)16 << 20)
#define SMALL_CORE 0
#define ROOMY_CORE SIZE_MAX

struct box {
    unsigned cores;
    struct recorder *recorders[MOST_CORES];
    struct ledger *ledger;
    int64_t now_ms; // the start of the second under way
    unsigned tenant_count;
    char names[TENANT_MAX_COUNT][TENANT_MAX_NAME + 1];
    uint64_t usage[SUMMARY_COUNTER_COUNT]; // of tenant 0, in this second
    uint64_t gauges[SUMMARY_GAUGE_COUNT];
    bool is_usage_of_all;
    uint32_t exact[MOST_KEYS]; // for tenant 0
    uint64_t random;
    double below[MOST_KEYS]; // the weight of the keys up to each
    unsigned key_count;
};

static struct box *box_create(unsigned cores, size_t core_memory, unsigned tenants)
{
    struct box *box = control_allocate(sizeof(*box));
    struct recorder_plan plan = recorder_plan_for(core_memory);
    for (box->cores = 0; box->cores < cores; box->cores++) {
        void *memory = aligned_alloc(CACHE_LINE, recorder_size(&plan));
        box->recorders[box->cores] =
            recorder_create(memset(memory, 0, recorder_size(&plan)), &plan, tenants);
    }
    for (; box->tenant_count < tenants; box->tenant_count++)
        snprintf(box->names[box->tenant_count], sizeof(*box->names), "t%u", box->tenant_count);
    box->ledger = ledger_create();
    box->now_ms = START_MS;
    return box;
}

static void box_destroy(struct box *box)
{
    for (unsigned i = 0; i < box->cores; i++)
        free(box->recorders[i]);
    ledger_destroy(box->ledger);
    free(box);
}

static void set_keys(struct box *box, unsigned count, double alpha)
{
    box->key_count = count;
    for (unsigned i = 0; i < count; i++)
        box->below[i] = (i > 0 ? box->below[i - 1] : 0) + pow(i + 1, -alpha);
}

static unsigned draw_key(struct box *box)
{
    double weight = ldexp((double)random_next(&box->random), -64) * box->below[box->key_count - 1];
    unsigned low = 0;
    for (unsigned high = box->key_count - 1; low < high;) {
        unsigned middle = (low + high) / 2;
        if (box->below[middle] < weight)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void send_request(struct box *box, unsigned tenant, unsigned client, unsigned key,
                         size_t reply_bytes, unsigned at_ms)
{
    char text[DECIMAL_ROOM];
    struct bytes name = {text, decimal_format(text, key)};
    union endpoint address = {
        .v4 = {AF_INET, htons(1000 + client), .sin_addr = {htonl(0x0a000001)}}};
    struct sender sender = {address_hash(&address), tenant, &address, ""};
    struct recorder *recorder = box->recorders[client % box->cores];
    struct recording recording = recording_start(recorder, tenant, box->names[tenant]);
    recording_add_key(&recording, &sender, index_hash(1, name), &name, 1, 30 + reply_bytes);
    recording_add_usage(&recording, &sender, (struct usage){1, 1, 30, reply_bytes, false});
    recorder_end_round(recorder, box->now_ms + at_ms, 5000);
    box->exact[key] += tenant == 0;
}

// `count` requests from 50 clients, at an even pace. Each `hammer`th is client 77's, for one key.
static void send_load(struct box *box, unsigned tenant, unsigned count, unsigned hammer)
{
    for (uint64_t i = 0; i < count; i++) {
        bool hammers = hammer > 0 && random_below(&box->random, hammer) == 0;
        send_request(box, tenant, hammers ? 77 : random_below(&box->random, 50),
                     hammers ? MOST_KEYS - 1 : draw_key(box), 40, i * 1000 / count);
    }
}

static const char *name_tenant(const void *box, unsigned tenant)
{
    return ((const struct box *)box)->names[tenant];
}

static void end_second(struct box *box)
{
    struct summary_writer writer = {.data = malloc(SUMMARY_ROOM), .capacity = SUMMARY_ROOM};
    for (unsigned i = 0; i < box->tenant_count; i++) {
        struct summary_record record = {.kind = SUMMARY_GAUGES, bytes_of_text(box->names[i])};
        bool has_usage = i == 0 || box->is_usage_of_all;
        memcpy(record.numbers, box->gauges, has_usage ? sizeof(box->gauges) : 0);
        summary_write(&writer, &record);
        record.kind = SUMMARY_COUNTERS;
        memcpy(record.numbers, box->usage, has_usage ? sizeof(box->usage) : 0);
        summary_write(&writer, &record);
    }
    for (unsigned i = 0; i < box->cores; i++) {
        collector_ask(box->recorders[i]);
        recorder_seal(box->recorders[i], box->now_ms, box->tenant_count);
        assert_true(collector_write(&(struct collector){0}, box->recorders[i],
                                    &(struct tenant_namer){name_tenant, box}, &writer));
    }
    ledger_add(box->ledger, box->now_ms, box->now_ms + 1000,
               (struct bytes){writer.data, writer.length});
    detect_findings(box->ledger);
    box->now_ms += 1000;
    free(writer.data);
}

static void run_load(struct box *box, unsigned seconds, unsigned rate, unsigned hammer)
{
    for (; seconds > 0; seconds--) {
        send_load(box, 0, rate, hammer);
        end_second(box);
    }
}

static json_t *report(const struct box *box, const char *tenant, unsigned seconds)
{
    return report_window(box->ledger, &(struct insight_query){seconds, INSIGHT_MAX_TOP, tenant},
                         box->now_ms);
}

static double number(const json_t *object, const char *field)
{
    return json_number_value(json_object_get(object, field));
}

static const char *text(const json_t *object, const char *field)
{
    return json_string_value(json_object_get(object, field));
}

static const json_t *find_key(const json_t *report, const char *list, unsigned key)
{
    size_t i;
    const json_t *row;
    json_array_foreach(json_object_get(report, list), i, row)
    {
        if (strtoul(text(row, "key"), NULL, 10) == key)
            return row;
    }
    fail_msg("key %u is not in %s", key, list);
    return NULL;
}

// Every key with 0.3% of the requests is named, within 10% and never too high.
static void check_against_exact(const struct box *box, const json_t *report)
{
    double total = 0;
    double unique = 0;
    for (unsigned key = 0; key < MOST_KEYS; key++) {
        total += box->exact[key];
        unique += box->exact[key] > 0;
    }
    assert_true(number(report, "requests") == total);
    assert_in_range(number(report, "unique_keys"), floor(0.98 * unique), ceil(1.02 * unique));
    for (unsigned key = 0; key < MOST_KEYS; key++) {
        if (box->exact[key] >= 0.003 * total)
            assert_in_range(number(find_key(report, "top_keys", key), "requests"),
                            ceil(0.9 * box->exact[key]), box->exact[key]);
    }
}

static void test_counts_match_exact_ones(UNUSED void **state)
{
    static const struct {
        unsigned cores, seconds, rate, keys;
        double alpha;
        size_t memory;
    } loads[] = {
        {1, 2, 300000, 190000, 0, ROOMY_CORE},  {4, 2, 200000, 190000, 0.99, SMALL_CORE},
        {2, 12, 10000, 50000, 0.7, SMALL_CORE}, {1, 55, 1500, 100000, 0, SMALL_CORE},
        {3, 55, 300, 3000, 1.21, ROOMY_CORE},
    };
    for (size_t i = 0; i < COUNT_OF(loads); i++) {
        struct box *box = box_create(loads[i].cores, loads[i].memory, 1);
        set_keys(box, loads[i].keys, loads[i].alpha);
        run_load(box, loads[i].seconds, loads[i].rate, 270);
        json_t *result = report(box, NULL, 60);
        assert_true(box->exact[MOST_KEYS - 1] >= 0.003 * number(result, "requests"));
        check_against_exact(box, result);
        const json_t *hammered = find_key(result, "top_keys", MOST_KEYS - 1);
        assert_string_equal(text(json_object_get(hammered, "client"), "address"), "10.0.0.1:1077");
        json_decref(result);
        box_destroy(box);
    }
}

static void test_a_key_that_comes_last_is_counted(UNUSED void **state)
{
    struct box *box = box_create(1, SMALL_CORE, 1);
    set_keys(box, 100000, 0);
    send_load(box, 0, 290000, 0);
    send_load(box, 0, 10000, 10);
    send_request(box, 0, 1, 123456, 5000000, 999);
    end_second(box);
    json_t *result = report(box, NULL, 60);
    check_against_exact(box, result);
    assert_true(number(find_key(result, "top_keys_by_bytes", 123456), "bytes") == 5000030);
    json_decref(result);
    box_destroy(box);
}

static void test_small_tenants_show_beside_a_large_one(UNUSED void **state)
{
    struct box *box = box_create(1, ROOMY_CORE, 1000);
    set_keys(box, 100000, 0);
    for (unsigned i = 0; i < 100; i++) {
        send_load(box, 0, 2000, 250);
        for (unsigned tenant = 1; tenant < 1000; tenant++)
            send_request(box, tenant, 100 + tenant, i % 4 == 1 ? tenant : draw_key(box), 40, i);
    }
    end_second(box);
    for (unsigned tenant = 1; tenant < 1000; tenant += 9) {
        json_t *result = report(box, box->names[tenant], 60);
        assert_true(number(result, "requests") == 100);
        assert_in_range(number(find_key(result, "top_keys", tenant), "requests"), 13, 26);
        assert_in_range(number(result, "unique_keys"), 70, 82);
        json_decref(result);
    }
    json_t *result = report(box, "t0", 60);
    check_against_exact(box, result);
    json_decref(result);
    box_destroy(box);
}

// Fails unless the box has had findings of just this kind, or none for NULL. Ends the box.
static void expect_only(struct box *box, const char *kind)
{
    json_t *result = report(box, NULL, 3600);
    const json_t *findings = json_object_get(result, "findings");
    assert_true(kind == NULL || json_array_size(findings) > 0);
    size_t i;
    const json_t *finding;
    json_array_foreach(findings, i, finding)
    {
        if (kind == NULL || strcmp(text(finding, "kind"), kind) != 0)
            fail_msg("%s", text(finding, "text"));
    }
    json_decref(result);
    box_destroy(box);
}

// A box that has had 7 s of steady load.
static struct box *steady_box(unsigned keys, double alpha)
{
    struct box *box = box_create(2, SMALL_CORE, 1);
    set_keys(box, keys, alpha);
    box->usage[COUNT_HITS] = 1800;
    box->usage[COUNT_MISSES] = 200;
    run_load(box, 7, 2000, 0);
    return box;
}

static void test_healthy_load_raises_nothing(UNUSED void **state)
{
    static const double alphas[] = {0, 0.3, 0.99, 1.21, 2.1};
    for (size_t i = 0; i < COUNT_OF(alphas); i++) {
        expect_only(steady_box(10, alphas[i]), NULL);
        expect_only(steady_box(20000, alphas[i]), NULL);
    }
    // A health check on one key; then a pool opens, and a load starts on an empty cache.
    struct box *box = box_create(1, SMALL_CORE, 1);
    set_keys(box, 1, 0);
    run_load(box, 10, 5, 0);
    set_keys(box, 20000, 0.99);
    box->usage[COUNT_CONNECTIONS_OPENED] = box->gauges[GAUGE_CONNECTIONS] = 2000;
    box->usage[COUNT_MISSES] = 5000;
    run_load(box, 1, 10000, 0);
    box->usage[COUNT_CONNECTIONS_OPENED] = 0;
    run_load(box, 6, 10000, 0);
    expect_only(box, NULL);
}

static void test_trouble_is_found(UNUSED void **state)
{
    struct box *box = steady_box(20000, 0.99);
    run_load(box, 5, 2000, 6);
    expect_only(box, "hot_key");

    box = steady_box(20000, 0.99); // all clients turn to one key
    for (unsigned second = 0; second < 5; second++) {
        for (unsigned i = 0; i < 2000; i++)
            send_request(box, 0, i % 50, MOST_KEYS - 1, 40, i / 2);
        run_load(box, 1, 2000, 0);
    }
    expect_only(box, "hot_key");

    box = steady_box(20000, 0);
    for (unsigned i = 0; i < 900; i++)
        send_request(box, 0, 3, draw_key(box), 40, 450);
    run_load(box, 1, 2000, 0);
    expect_only(box, "spike");

    box = steady_box(20000, 0);
    box->usage[COUNT_HITS] = 400;
    box->usage[COUNT_MISSES] = 1600;
    run_load(box, 5, 2000, 0);
    expect_only(box, "misses");

    box = steady_box(20000, 0);
    box->usage[COUNT_CONNECTIONS_OPENED] = 200;
    run_load(box, 2, 2000, 0);
    expect_only(box, "churn");

    box = steady_box(20000, 0);
    box->gauges[GAUGE_MEMORY] = box->gauges[GAUGE_MEMORY_LIMIT] = 1 << 20;
    box->usage[COUNT_EVICTIONS] = 10;
    run_load(box, 1, 2000, 0);
    expect_only(box, "tenant_limit");
}

static void test_tenants_at_their_limits_do_not_hide_a_hot_key(UNUSED void **state)
{
    struct box *box = box_create(1, ROOMY_CORE, 2 * FINDINGS_CAPACITY);
    box->is_usage_of_all = true;
    box->gauges[GAUGE_RATE_LIMIT] = box->usage[COUNT_THROTTLED] = 10;
    set_keys(box, 20000, 0);
    run_load(box, 2, 4000, 2);
    json_t *result = report(box, NULL, 60);
    const json_t *findings = json_object_get(result, "findings");
    assert_int_equal(json_array_size(findings), FINDINGS_CAPACITY);
    assert_string_equal(text(json_array_get(findings, 0), "kind"), "hot_key");
    json_decref(result);
    box_destroy(box);
}

static void test_an_hour_is_kept_and_no_more(UNUSED void **state)
{
    struct box *box = box_create(1, SMALL_CORE, 1);
    set_keys(box, 5, 0);
    run_load(box, 1, 500, 2);
    for (unsigned second = 1; second < 4000; second++) {
        run_load(box, 1, second % 100 == 0 ? 10 : 0, 0);
        assert_in_range(box->ledger->archive.count, 1, 60);
        if (second != 55 && second != 70 && second != 3500 && second != 3999)
            continue;
        json_t *minute = report(box, NULL, 60);
        json_t *hour = report(box, NULL, 3600);
        assert_int_equal(number(minute, "requests") >= 500, second == 55);
        assert_int_equal(number(hour, "requests") >= 500, second <= 3500);
        assert_in_range(number(minute, "seconds"), MIN(second, 60), 65);
        json_decref(minute);
        json_decref(hour);
    }
    box_destroy(box);
}

static void test_an_interval_that_nobody_collected_is_dropped(UNUSED void **state)
{
    struct box *box = box_create(1, SMALL_CORE, 1);
    char data[64];
    struct summary_writer writer = {.data = data, .capacity = sizeof(data)};
    summary_write(&writer, &(struct summary_record){SUMMARY_COUNTERS, BYTES("t0"), .numbers = {9}});
    ledger_add(box->ledger, START_MS - 86400000, START_MS, (struct bytes){data, writer.length});
    set_keys(box, 100, 0);
    run_load(box, 1, 50, 0);
    json_t *result = report(box, NULL, 3600);
    assert_true(number(result, "requests") == 50 && number(result, "seconds") == 1);
    json_decref(result);
    box_destroy(box);
}

// Two proxies with 20,000 requests each, and a node with the hits. Then the same, damaged.
static void test_a_cluster_counts_nothing_twice(UNUSED void **state)
{
    struct box *all = box_create(1, SMALL_CORE, 1);
    struct insight_query query = {60, INSIGHT_MAX_TOP, NULL};
    struct box_summary parts[4] = {[3] = {"silent", ROLE_NODE, BYTES("")}};
    for (unsigned i = 0; i < 3; i++) {
        struct box *box = i < 2 ? box_create(2, SMALL_CORE, 1) : all;
        box->random = i;
        box->usage[COUNT_HITS] = 7;
        set_keys(box, 30000, 0.99);
        run_load(box, 1, i < 2 ? 20000 : 0, 200);
        enum role role = i < 2 ? ROLE_PROXY : ROLE_NODE;
        parts[i] = (struct box_summary){
            "box", role,
            summary_bytes(cluster_report_part(box->ledger, &query, role, box->now_ms))};
        for (unsigned key = 0; key < MOST_KEYS && i < 2; key++)
            all->exact[key] += box->exact[key];
        if (i < 2)
            box_destroy(box);
    }
    json_t *result = cluster_report_merge(parts, COUNT_OF(parts), NULL, &query);
    check_against_exact(all, result);
    assert_true(number(result, "hits") == 7);
    assert_int_equal(json_array_size(json_object_get(result, "missing")), 1);
    json_decref(result);

    char *data = (char *)parts[0].bytes.data;
    for (unsigned i = 0; i < 40; i++) {
        data[parts[0].bytes.length * (40 - i) / 41] = (char)random_next(&all->random);
        result = cluster_report_merge(parts, COUNT_OF(parts), NULL, &query);
        assert_non_null(json_object_get(result, "top_keys"));
        json_decref(result);
    }
    for (unsigned i = 0; i < 3; i++)
        free((char *)parts[i].bytes.data);
    box_destroy(all);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_counts_match_exact_ones),
        cmocka_unit_test(test_a_key_that_comes_last_is_counted),
        cmocka_unit_test(test_small_tenants_show_beside_a_large_one),
        cmocka_unit_test(test_healthy_load_raises_nothing),
        cmocka_unit_test(test_trouble_is_found),
        cmocka_unit_test(test_tenants_at_their_limits_do_not_hide_a_hot_key),
        cmocka_unit_test(test_an_hour_is_kept_and_no_more),
        cmocka_unit_test(test_an_interval_that_nobody_collected_is_dropped),
        cmocka_unit_test(test_a_cluster_counts_nothing_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
