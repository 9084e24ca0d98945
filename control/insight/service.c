// The daemon's module: collects the dataplane's summaries each second, and answers from the ledger.
#include <event2/buffer.h>
#include <stdlib.h>

#include "api/json_field.h"
#include "base/clock.h"
#include "control/daemon/dataplane.h"
#include "control/daemon/ops.h"
#include "control/daemon/timer.h"
#include "control/insight/cluster_report.h"
#include "control/insight/detect.h"

#define NO_TENANT "there is no tenant '%.64s'"
// A core seals its interval at the end of its round.
#define SEAL_WAIT_MS 5
#define LONGEST_SEAL_WAIT_MS 200
#define MOST_WAITERS 64

typedef json_t *reporter(const struct ledger *ledger, const struct insight_query *query,
                         int64_t now_ms);

// A request that came before the first interval, or names a tenant that may just have been added.
struct waiter {
    struct exchange *exchange;
    reporter *report;
    uint64_t interval; // the first that was sealed after it came
};

struct insight {
    struct control *control;
    struct ledger *ledger;
    struct timer *timer;
    bool is_collecting;
    uint64_t interval; // counts the seals
    int64_t from_ms;
    int64_t to_ms;
    unsigned wait_ms;
    struct evbuffer *pages;
    size_t waiter_count;
    struct waiter waiters[MOST_WAITERS];
};

static void ask(struct insight *insight, const char *op, reply_handler *handle)
{
    dataplane_ask(insight->control, json_pack("{s:s}", "op", op), BYTES(""), handle, insight);
}

static bool can_answer(const struct ledger *ledger, const struct insight_query *query)
{
    return query->tenant != NULL ? ledger_tenant(ledger, query->tenant) != NULL
                                 : ledger->latest != 0;
}

static void answer_waiters(struct insight *insight, uint64_t interval, const char *error)
{
    for (size_t i = insight->waiter_count; i-- > 0;) {
        struct waiter waiter = insight->waiters[i];
        struct insight_query query;
        struct failure failure;
        CHECK(insight_query_parse(waiter.exchange->request.body, &query, &failure));
        bool has_answer = can_answer(insight->ledger, &query);
        if (!has_answer && waiter.interval > interval)
            continue;
        insight->waiters[i] = insight->waiters[--insight->waiter_count];
        if (has_answer)
            exchange_reply(waiter.exchange,
                           waiter.report(insight->ledger, &query, clock_unix_ms()));
        else if (error != NULL)
            exchange_fail(waiter.exchange, "%s", error);
        else
            exchange_fail(waiter.exchange, NO_TENANT, query.tenant);
    }
}

// Intervals end on whole seconds.
static void end_collection(struct insight *insight, const char *error)
{
    insight->is_collecting = false;
    evbuffer_drain(insight->pages, evbuffer_get_length(insight->pages));
    int64_t now_ms = clock_unix_ms();
    int64_t next_ms = (insight->to_ms + 1500) / 1000 * 1000;
    if (next_ms <= now_ms || next_ms > now_ms + 1500)
        next_ms = (now_ms + 1000) / 1000 * 1000;
    timer_once(insight->timer, next_ms - now_ms);
    answer_waiters(insight, error != NULL ? UINT64_MAX : insight->interval, error);
}

static void on_largest(void *context, const struct message *reply)
{
    struct insight *insight = context;
    json_int_t core = field_integer(reply->body, "core");
    if (message_error(reply) == NULL && core >= 0 && core < SETTINGS_MAX_CORES)
        ledger_set_largest(insight->ledger, core, reply->attachment);
}

static bool keep_page(struct insight *insight, const struct message *reply)
{
    if (message_error(reply) != NULL)
        end_collection(insight, message_error(reply));
    else if (reply->attachment.length > 0)
        CHECK(evbuffer_add(insight->pages, reply->attachment.data, reply->attachment.length) == 0);
    return insight->is_collecting;
}

static void on_page(void *context, const struct message *reply)
{
    struct insight *insight = context;
    if (!keep_page(insight, reply))
        return;
    if (!json_is_true(json_object_get(reply->body, "done"))) {
        if (reply->attachment.length == 0 && insight->wait_ms < LONGEST_SEAL_WAIT_MS)
            insight->wait_ms *= 2;
        timer_once(insight->timer, reply->attachment.length > 0 ? 0 : insight->wait_ms);
        return;
    }
    size_t i;
    json_t *core;
    json_array_foreach(json_object_get(reply->body, "swept"), i, core) dataplane_ask(
        insight->control, json_pack("{s:s, s:O}", "op", "insight.largest", "core", core), BYTES(""),
        on_largest, insight);
    ledger_add(insight->ledger, insight->from_ms, insight->to_ms,
               (struct bytes){(const char *)evbuffer_pullup(insight->pages, -1),
                              evbuffer_get_length(insight->pages)});
    detect_findings(insight->ledger);
    end_collection(insight, NULL);
}

static void on_sealed(void *context, const struct message *reply)
{
    struct insight *insight = context;
    if (!keep_page(insight, reply))
        return;
    insight->from_ms = field_integer(reply->body, "from_ms");
    insight->to_ms = field_integer(reply->body, "to_ms");
    insight->wait_ms = SEAL_WAIT_MS;
    timer_once(insight->timer, SEAL_WAIT_MS);
}

static void on_timer(void *context)
{
    struct insight *insight = context;
    if (insight->is_collecting) {
        ask(insight, "insight.collect", on_page);
        return;
    }
    insight->is_collecting = true;
    insight->interval++;
    ask(insight, "insight.seal", on_sealed);
}

static void answer(struct exchange *exchange, reporter *report)
{
    struct insight *insight = exchange->control->insight;
    struct insight_query query;
    struct failure failure;
    if (!insight_query_parse(exchange->request.body, &query, &failure))
        exchange_fail(exchange, "%s", failure.text);
    else if (can_answer(insight->ledger, &query))
        exchange_reply(exchange, report(insight->ledger, &query, clock_unix_ms()));
    else if (insight->waiter_count == MOST_WAITERS)
        exchange_fail(exchange, "too many requests wait for insight; try again");
    else
        insight->waiters[insight->waiter_count++] =
            (struct waiter){exchange, report, insight->interval + 1};
}

void op_insight(struct exchange *exchange)
{
    answer(exchange, report_window);
}

void op_insight_history(struct exchange *exchange)
{
    answer(exchange, report_history);
}

void op_insight_totals(struct exchange *exchange)
{
    exchange_reply(exchange, report_totals(exchange->control->insight->ledger, clock_unix_ms()));
}

static struct bytes give_part(void *context, json_t *question)
{
    const struct insight *insight = context;
    struct insight_query query;
    struct failure failure;
    if (!insight_query_parse(question, &query, &failure))
        return (struct bytes){0};
    return summary_bytes(cluster_report_part(insight->ledger, &query,
                                             insight->control->settings->role, clock_unix_ms()));
}

static void on_gathered(void *context, const struct box_summary *parts, size_t count,
                        const char *error)
{
    struct exchange *exchange = context;
    if (error != NULL) {
        exchange_fail(exchange, "%s", error);
        return;
    }
    struct insight_query query;
    struct failure failure;
    CHECK(insight_query_parse(exchange->request.body, &query, &failure));
    json_t *report =
        cluster_report_merge(parts, count, cluster_current_map(exchange->control->cluster), &query);
    if (report != NULL)
        exchange_reply(exchange, report);
    else
        exchange_fail(exchange, NO_TENANT, query.tenant);
}

void op_insight_cluster(struct exchange *exchange)
{
    struct insight_query query;
    struct failure failure;
    if (exchange->control->cluster == NULL)
        exchange_fail(exchange, "this box is not in a cluster: it has no etcd setting");
    else if (!insight_query_parse(exchange->request.body, &query, &failure))
        exchange_fail(exchange, "%s", failure.text);
    else
        cluster_gather(
            exchange->control->cluster,
            json_pack("{s:i, s:s*}", "seconds", (int)query.seconds, "tenant", query.tenant),
            on_gathered, exchange);
}

static bool start(struct control *control, UNUSED struct failure *failure)
{
    struct insight *insight = control->insight = control_allocate(sizeof(*insight));
    insight->control = control;
    insight->ledger = ledger_create();
    insight->ledger->has_quota_shares = control->cluster != NULL;
    insight->pages = evbuffer_new();
    CHECK(insight->pages != NULL);
    insight->timer = timer_new(control, on_timer, insight);
    timer_once(insight->timer, 1000);
    if (control->cluster != NULL)
        cluster_set_summary_source(control->cluster, give_part, insight);
    return true;
}

static void stop(struct control *control)
{
    struct insight *insight = control->insight;
    answer_waiters(insight, UINT64_MAX, "the daemon is stopping");
    if (control->cluster != NULL)
        cluster_set_summary_source(control->cluster, NULL, NULL);
    timer_free(insight->timer);
    evbuffer_free(insight->pages);
    ledger_destroy(insight->ledger);
    free(insight);
}

static void connected(struct control *control)
{
    if (!control->insight->is_collecting)
        timer_once(control->insight->timer, 0);
}

static void gone(struct control *control)
{
    for (unsigned core = 0; core < SETTINGS_MAX_CORES; core++)
        ledger_set_largest(control->insight->ledger, core, BYTES(""));
}

const struct control_module insight_module = {start, stop, connected, gone};
