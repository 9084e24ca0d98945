#include "control/insight/series.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "control/common/allocate.h"

void series_init(struct series *series, int64_t step, int64_t seconds)
{
    *series = (struct series){.step = step, .length = seconds / step + 1};
    series->points = control_allocate(series->length * sizeof(struct point));
}

void series_free(struct series *series)
{
    free(series->points);
}

static struct point *place_of(const struct series *series, int64_t second)
{
    return &series->points[(uint64_t)(second / series->step) % (uint64_t)series->length];
}

struct point series_at(const struct series *series, int64_t second)
{
    int64_t time = second - second % series->step;
    const struct point *point = place_of(series, second);
    return point->time == time ? *point
                               : (struct point){.time = time, .p50_us = NAN, .p99_us = NAN};
}

void series_add(struct series *series, int64_t from, int64_t to, const struct account *account,
                bool has_ticks)
{
    uint64_t seconds = to - from;
    const uint64_t *counters = account->traffic.counters;
    uint64_t peak = has_ticks ? 0 : counters[COUNT_REQUESTS] / seconds;
    for (size_t i = 0; has_ticks && i < SUMMARY_TICK_COUNT; i++)
        peak = MAX(peak, account->ticks[i] * (1000 / SUMMARY_TICK_MS));

    for (uint64_t nth = 0; nth < seconds; nth++) {
        struct point *place = place_of(series, from + (int64_t)nth);
        struct point point = series_at(series, from + (int64_t)nth);
        bool is_new = place->time != point.time;
        if (is_new)
            memset(series->latency, 0, sizeof(series->latency));
        if (is_new || nth == 0)
            latency_add(series->latency, account->traffic.latency);
        for (size_t i = 0; i < SUMMARY_COUNTER_COUNT; i++)
            point.counters[i] += counters[i] / seconds + (nth < counters[i] % seconds);
        point.peak = MAX(point.peak, peak);
        point.connections = account->gauges[GAUGE_CONNECTIONS];
        point.p50_us = (float)latency_quantile_us(series->latency, 0.5);
        point.p99_us = (float)latency_quantile_us(series->latency, 0.99);
        *place = point;
    }
}

struct point series_sum(const struct series *series, int64_t from, int64_t to)
{
    struct point sum = {.time = from};
    for (int64_t second = from - from % series->step; second < to; second += series->step) {
        struct point point = series_at(series, second);
        for (size_t i = 0; i < SUMMARY_COUNTER_COUNT; i++)
            sum.counters[i] += point.counters[i];
        sum.peak = MAX(sum.peak, point.peak);
    }
    return sum;
}
