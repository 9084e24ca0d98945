#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/region.h"
#include "tests/bench/allocate.h"
#include "tests/bench/load_state.h"

#define MAX_BUFFERS ((size_t)256 << 20)
#define DATAGRAM_LOST_AFTER_NS (200 * NS_PER_MS)
#define CHORE_PERIOD_NS (50 * NS_PER_MS)
// The loop spins, for exact timing, unless the server has been silent for this long.
#define SPIN_NS (2 * NS_PER_MS)

struct schedule {
    uint64_t start_ns;
    uint64_t measure_ns; // when the warm-up ends
    uint64_t end_ns;
    uint64_t request_limit;
    double interval_ns; // 0 for a closed loop
    bool is_warming;

    uint64_t last_reply_ns; // or when nothing was last awaited
    uint64_t next_chore_ns;
    uint64_t last_report_ns;
    uint64_t last_report_count;
};

static uint64_t to_ns(double seconds)
{
    return (uint64_t)(seconds * NS_PER_SECOND);
}

static uint64_t power_of_two_from(uint64_t least)
{
    uint64_t power = 1;
    while (power < least)
        power *= 2;
    return power;
}

static uint64_t due_time(const struct schedule *schedule, uint64_t request_number)
{
    return schedule->start_ns + (uint64_t)((double)request_number * schedule->interval_ns);
}

static bool has_more(const struct load *load, const struct schedule *schedule)
{
    return load->sent < schedule->request_limit && load->now_ns < schedule->end_ns;
}

static void send_due(struct load *load, const struct schedule *schedule)
{
    uint64_t now_ns = MAX(load->now_ns, load->arrival_ns);
    while (load->credits_spent != load->credits_given && has_more(load, schedule)) {
        uint64_t due_ns = schedule->interval_ns > 0 ? due_time(schedule, load->sent) : now_ns;
        if (due_ns > now_ns)
            return;
        if (load->next.pattern == NULL)
            load->next = workload_next(load->workload);
        struct lane *lane = &load->lanes[load->credits[load->credits_spent & load->credit_mask]];
        if (!(load->plan->udp ? datagram_lane_send(load, lane, &load->next)
                              : stream_lane_send(load, lane, &load->next)))
            return;
        lane->flights[lane->sent++ & load->flight_mask] = (struct flight){load->next, due_ns};
        load->next.pattern = NULL;
        load->credits_spent++;
        load->sent++;
    }
}

static void report_progress(const struct load *load, struct schedule *schedule)
{
    double seconds = (double)(load->now_ns - schedule->last_report_ns) / NS_PER_SECOND;
    if (!load->plan->show_progress || seconds < 1)
        return;
    fprintf(stderr, "%s %4.0f s  %" PRIu64, load->workload->is_preload ? "preload" : "run",
            (double)(load->now_ns - schedule->start_ns) / NS_PER_SECOND, load->settled);
    if (load->plan->requests > 0)
        fprintf(stderr, " of %" PRIu64, load->plan->requests);
    fprintf(stderr, " requests, %.0f a second, %" PRIu64 " wrong\n",
            (double)(load->settled - schedule->last_report_count) / seconds,
            load->result->wrong_replies);
    schedule->last_report_ns = load->now_ns;
    schedule->last_report_count = load->settled;
}

static void do_chores(struct load *load, struct schedule *schedule)
{
    schedule->next_chore_ns = load->now_ns + CHORE_PERIOD_NS;
    report_progress(load, schedule);
    if (load->plan->udp)
        datagram_lanes_expire(load, load->now_ns - DATAGRAM_LOST_AFTER_NS);
    if (atomic_load(load->plan->interrupted))
        schedule->end_ns = MIN(schedule->end_ns, load->now_ns);
    if (load->now_ns > schedule->last_reply_ns + to_ns(load->plan->timeout_seconds))
        load_fail(load, "no reply for %g s", load->plan->timeout_seconds);
}

static void end_warmup(struct load *load, struct schedule *schedule)
{
    struct load_result *result = load->result;
    memset(result->latency, 0, load->workload->pattern_count * sizeof(result->latency[0]));
    result->busy_ns = result->reply_bytes = result->lost = 0;
    schedule->measure_ns = load->now_ns;
    schedule->is_warming = false;
}

static void rest(struct load *load, struct schedule *schedule)
{
    uint64_t idle_ns = load->now_ns - MIN(schedule->last_reply_ns, load->now_ns);
    uint64_t due_ns = due_time(schedule, load->sent);
    bool is_early = due_ns > load->now_ns;
    if (load->sent == load->settled && is_early)
        schedule->last_reply_ns = load->now_ns;
    if (load->plan->sleeps)
        load->transport->ops->wait(load->transport, idle_ns,
                                   MIN(is_early ? due_ns - load->now_ns : SPIN_NS, SPIN_NS / 2));
    else if (is_early ? due_ns - load->now_ns > SPIN_NS && load->sent == load->settled
                      : idle_ns > SPIN_NS)
        load->transport->ops->wait(load->transport, idle_ns, SPIN_NS / 2);
}

static void run_schedule(struct load *load, struct schedule *schedule)
{
    struct transport *transport = load->transport;
    while (!load->has_failed && (has_more(load, schedule) || load->settled < load->sent)) {
        uint64_t began_ns = load->now_ns;
        uint64_t sent = load->sent;
        load->arrival_ns = 0;
        transport->ops->poll(transport, began_ns);
        if (!load->has_failed)
            send_due(load, schedule);
        transport->ops->flush(transport, began_ns);

        bool was_busy = load->arrival_ns != 0 || load->sent != sent;
        if (!was_busy)
            rest(load, schedule);
        load->now_ns = clock_monotonic_ns();
        load->result->busy_ns += was_busy ? load->now_ns - began_ns : 0;
        schedule->last_reply_ns = MAX(schedule->last_reply_ns, load->arrival_ns);
        if (schedule->is_warming && load->now_ns >= schedule->measure_ns)
            end_warmup(load, schedule);
        if (load->now_ns >= schedule->next_chore_ns)
            do_chores(load, schedule);
    }
}

static void measure(struct load *load)
{
    const struct load_plan *plan = load->plan;
    uint64_t now_ns = load->now_ns = clock_monotonic_ns();
    struct schedule schedule = {
        .start_ns = now_ns,
        .measure_ns = now_ns + to_ns(plan->warmup_seconds),
        .end_ns =
            plan->seconds > 0 ? now_ns + to_ns(plan->warmup_seconds + plan->seconds) : UINT64_MAX,
        .request_limit = plan->requests > 0 ? plan->requests : UINT64_MAX,
        .interval_ns = plan->rate > 0 ? NS_PER_SECOND / plan->rate : 0,
        .is_warming = plan->warmup_seconds > 0,
        .last_reply_ns = now_ns,
        .last_report_ns = now_ns,
    };
    run_schedule(load, &schedule);

    // Waiting to call the last datagrams lost is no part of the run.
    uint64_t end_ns = MAX(MIN(load->now_ns, schedule.end_ns), schedule.last_reply_ns);
    load->result->elapsed_ns = end_ns - (schedule.is_warming ? now_ns : schedule.measure_ns);
    if (plan->rate > 0 && load->sent < schedule.request_limit) {
        uint64_t due = (uint64_t)((double)(schedule.end_ns - now_ns) / schedule.interval_ns);
        load->result->unsent = MIN(due, schedule.request_limit) - MIN(due, load->sent);
    }
    if (load->sent == 0 || (plan->udp && load->result->reply_bytes == 0))
        load_fail(load, "nothing was answered%s", plan->udp ? "; does --udp-allow list us?" : "");
}

static void connect_all(struct load *load)
{
    struct transport *transport = load->transport;
    uint64_t deadline_ns = clock_monotonic_ns() + to_ns(load->plan->timeout_seconds);
    while (load->ready_count < load->lane_count && !load->has_failed) {
        uint64_t now_ns = clock_monotonic_ns();
        bool was_busy = transport->ops->poll(transport, now_ns);
        stream_lanes_connect(load);
        transport->ops->flush(transport, now_ns);
        if (now_ns > deadline_ns || atomic_load(load->plan->interrupted))
            load_fail(load, "only %u of %u connections opened in time", load->ready_count,
                      load->lane_count);
        if (!was_busy && load->ready_count < load->lane_count)
            transport->ops->wait(transport, 0, NS_PER_MS);
    }
    load->result->reply_bytes = 0;
}

static void make_lanes(struct load *load)
{
    const struct load_plan *plan = load->plan;
    uint64_t in_flight = plan->connections * plan->pipeline;
    uint64_t lane_depth = power_of_two_from(plan->udp ? 1 : plan->pipeline);
    load->lane_count = plan->udp ? in_flight : plan->connections;
    load->lanes = ALLOCATE(struct lane, load->lane_count);
    load->flight_mask = lane_depth - 1;
    struct flight *flights = ALLOCATE(struct flight, load->lane_count * lane_depth);
    for (uint32_t i = 0; i < load->lane_count; i++)
        load->lanes[i].flights = flights + i * lane_depth;

    load->credit_mask = power_of_two_from(in_flight) - 1;
    load->credits = ALLOCATE(uint32_t, load->credit_mask + 1);
    for (uint64_t i = 0; i < in_flight; i++)
        load_give_credit(load, &load->lanes[i % load->lane_count]);
}

// Enough for every request in flight, up to a bound. Past it, requests wait for room.
static void *make_buffers(struct load *load, size_t *size)
{
    const struct load_plan *plan = load->plan;
    size_t longest = workload_longest_request(load->workload);
    size_t small = 2 * plan->connections * CHUNK_SMALL_SIZE;
    size_t for_each = 2 * (plan->pipeline * longest + CHUNK_PAGE_SIZE);
    size_t pages = MIN(plan->connections * for_each, MAX_BUFFERS);
    *size = small + pages;
    char *memory = allocated(region_map(*size));
    chunk_pool_add_small(&load->pool, memory, small);
    chunk_pool_add_pages(&load->pool, memory + small, pages);
    load->scratch = ALLOCATE(char, longest);
    return memory;
}

bool load_run(struct transport *transport, const struct load_plan *plan, struct workload *workload,
              struct load_result *result, struct failure *failure)
{
    struct load load = {
        .transport = transport,
        .plan = plan,
        .workload = workload,
        .result = result,
        .failure = failure,
    };
    make_lanes(&load);
    size_t buffers_size;
    void *buffers = make_buffers(&load, &buffers_size);
    stream_lanes_init(&load);
    datagram_lanes_init(&load);
    transport->handler = &load.handler;

    connect_all(&load);
    if (!load.has_failed)
        measure(&load);

    stream_lanes_close(&load);
    transport->ops->flush(transport, clock_monotonic_ns());
    transport->handler = NULL;
    region_unmap(buffers, buffers_size);
    free(load.scratch);
    free(load.credits);
    free(load.lanes[0].flights);
    free(load.lanes);
    return !load.has_failed;
}
