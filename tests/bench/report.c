#include "tests/bench/report.h"

#include <inttypes.h>
#include <jansson.h>
#include <sys/param.h>

#include "base/clock.h"
#include "tests/bench/allocate.h"

struct totals {
    double seconds;
    double commands;
    double keys;
    double busy_share;
    struct histogram latency;
};

static void add_up(const struct workload *workload, const struct load_result *result,
                   struct totals *totals)
{
    double elapsed_ns = (double)MAX(result->elapsed_ns, 1);
    *totals = (struct totals){.seconds = elapsed_ns / NS_PER_SECOND,
                              .busy_share = MIN((double)result->busy_ns / elapsed_ns, 1)};
    for (unsigned i = 0; i < workload->pattern_count; i++) {
        double count = (double)result->latency[i].count;
        totals->commands += count * workload->patterns[i].command_count;
        totals->keys += count * workload->patterns[i].key_count;
        histogram_merge(&totals->latency, &result->latency[i]);
    }
}

static double quantile_us(const struct histogram *latency, double fraction)
{
    return (double)histogram_quantile(latency, fraction) / NS_PER_US;
}

static void print_row(FILE *out, const struct histogram *latency, double seconds, const char *name)
{
    fprintf(out, "%12" PRIu64 " %12.0f %9.1f %9.1f %9.1f  %s\n", latency->count,
            (double)latency->count / seconds, quantile_us(latency, 0.5), quantile_us(latency, 0.99),
            quantile_us(latency, 0.999), name);
}

void report_table(FILE *out, const struct workload *workload, const struct load_result *result)
{
    struct totals totals;
    add_up(workload, result, &totals);
    fprintf(out, "%12s %12s %9s %9s %9s\n", "requests", "a second", "p50 us", "p99 us", "p99.9 us");
    for (unsigned i = 0; !workload->is_preload && i < workload->pattern_count; i++)
        print_row(out, &result->latency[i], totals.seconds, workload->patterns[i].source);
    if (workload->pattern_count > 1)
        print_row(out, &totals.latency, totals.seconds, workload->is_preload ? "preload" : "all");
    fprintf(out, "%.2f s, %.0f commands and %.0f keys a second, generator %.0f%% busy\n",
            totals.seconds, totals.commands / totals.seconds, totals.keys / totals.seconds,
            100 * totals.busy_share);
    fprintf(out, "%" PRIu64 " wrong replies, %" PRIu64 " lost, %" PRIu64 " unsent\n",
            result->wrong_replies, result->lost, result->unsent);
}

static json_t *row_json(const struct histogram *latency, double seconds)
{
    return allocated(json_pack("{sI sf sf sf sf}", "requests", (json_int_t)latency->count,
                               "requests_per_second", (double)latency->count / seconds, "p50_us",
                               quantile_us(latency, 0.5), "p99_us", quantile_us(latency, 0.99),
                               "p999_us", quantile_us(latency, 0.999)));
}

void report_json(FILE *out, const struct workload *workload, const struct load_result *result)
{
    struct totals totals;
    add_up(workload, result, &totals);
    json_t *rows = json_array();
    for (unsigned i = 0; !workload->is_preload && i < workload->pattern_count; i++) {
        json_t *row = row_json(&result->latency[i], totals.seconds);
        json_object_set_new(row, "template", json_string(workload->patterns[i].source));
        json_array_append_new(rows, row);
    }
    json_t *report = row_json(&totals.latency, totals.seconds);
    json_object_set_new(report, "seconds", json_real(totals.seconds));
    json_object_set_new(report, "commands_per_second", json_real(totals.commands / totals.seconds));
    json_object_set_new(report, "keys_per_second", json_real(totals.keys / totals.seconds));
    json_object_set_new(report, "busy_share", json_real(totals.busy_share));
    json_object_set_new(report, "reply_bytes", json_integer((json_int_t)result->reply_bytes));
    json_object_set_new(report, "wrong_replies", json_integer((json_int_t)result->wrong_replies));
    json_object_set_new(report, "lost", json_integer((json_int_t)result->lost));
    json_object_set_new(report, "unsent", json_integer((json_int_t)result->unsent));
    json_object_set_new(report, "clock_ms", json_integer((json_int_t)workload_clock_ms(workload)));
    json_object_set_new(report, "templates", rows);
    json_dumpf(report, out, JSON_REAL_PRECISION(9));
    fputc('\n', out);
    json_decref(report);
}
