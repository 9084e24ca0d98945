#include "engine/throttle.h"

#include "base/clock.h"
#include "engine/client.h"

// An idle tenant saves up this much of its rate.
#define BURST_NS (100 * NS_PER_MS)
// At its limit, a tenant's requests run in this many small steps a second.
#define STEPS_PER_SECOND 2000
// Moving this much costs as much as a request.
#define BYTES_PER_REQUEST ((size_t)16 << 10)
// A line looks this often for a change of its limit.
#define RECHECK_NS (50 * NS_PER_MS)

void throttles_init(struct core *core)
{
    core->throttles.next_due_ns = UINT64_MAX;
    TAILQ_INIT(&core->throttles.checking);
    for (unsigned tenant = 0; tenant < TENANT_MAX_COUNT; tenant++)
        TAILQ_INIT(&core->throttles.of[tenant].line);
}

static void buy_credit(struct core *core, struct tenant *tenant, struct throttle *throttle)
{
    double ns_each = (double)NS_PER_SECOND / (double)throttle->rate;
    uint64_t saved_ns = MAX(BURST_NS, (uint64_t)ns_each);
    uint64_t paid_until = tenant->paid_until_ns;
    uint64_t count;
    do {
        uint64_t start = MAX(paid_until, core->now_ns - MIN(core->now_ns, saved_ns));
        uint64_t saved = (uint64_t)((double)(core->now_ns - MIN(start, core->now_ns)) / ns_each);
        count = MAX(saved / core->server->core_count, throttle->rate / STEPS_PER_SECOND);
        count = MAX(MIN(count, ROUND_MAX_REQUESTS), 1) - throttle->credit;
        throttle->due_ns = start + (uint64_t)((double)count * ns_each + 0.5);
    } while (!atomic_compare_exchange_weak(&tenant->paid_until_ns, &paid_until, throttle->due_ns));
    throttle->credit += (int64_t)count;
}

// What may be spent now.
static int64_t usable_credit(struct core *core, unsigned number)
{
    struct tenant *tenant = &core->server->tenants.all[number];
    struct throttle *throttle = &core->throttles.of[number];
    uint32_t epoch = tenant->rate_epoch;
    if (throttle->rate_epoch != epoch) {
        throttle->rate_epoch = epoch;
        throttle->rate = tenant->rate;
        throttle->credit = 0;
    }
    if (throttle->rate == 0)
        return ROUND_MAX_REQUESTS;
    if (throttle->credit <= 0)
        buy_credit(core, tenant, throttle);
    return throttle->due_ns <= core->now_ns ? throttle->credit : 0;
}

static void note_due(struct core *core, unsigned tenant)
{
    struct throttles *throttles = &core->throttles;
    tenant_set_add(&throttles->waiting, tenant);
    throttles->next_due_ns =
        MIN(throttles->next_due_ns, MIN(throttles->of[tenant].due_ns, core->now_ns + RECHECK_NS));
}

struct client_queue *throttle_line(struct core *core, const struct client *client)
{
    note_due(core, client->session.tenant);
    return &core->throttles.of[client->session.tenant].line;
}

static bool release_first(struct core *core, unsigned tenant)
{
    struct client *client = TAILQ_FIRST(&core->throttles.of[tenant].line);
    if (client == NULL || usable_credit(core, tenant) == 0)
        return false;
    client->is_throttled = false;
    client->has_waited = true;
    client_set_state(core, client, CLIENT_READY);
    return true;
}

unsigned throttle_start_turn(struct core *core, struct client *client)
{
    unsigned tenant = client->session.tenant;
    bool is_next = client->has_waited || TAILQ_EMPTY(&core->throttles.of[tenant].line);
    int64_t credit = is_next ? usable_credit(core, tenant) : 0;
    client->is_throttled = credit == 0;
    return MIN(credit, ROUND_MAX_REQUESTS);
}

unsigned request_cost(const struct request *request)
{
    const struct route *route = &request->route;
    if (route->stores == 0)
        return 1;
    struct key_spec keys = route->command->keys;
    if (keys.last == keys.first && keys.count_at == 0)
        return 1;
    return MAX(command_keys(route->command, request->argv, request->argc).count, 1);
}

static int64_t cost_from(const struct core *core, const struct turn *turn, unsigned next)
{
    int64_t cost = 0;
    for (; next < turn->first + turn->count; next++)
        cost += request_cost(&core->round.requests[next]);
    return cost;
}

void throttle_end_turn(struct core *core, struct turn *turn)
{
    struct client *client = turn->client;
    unsigned tenant = turn->payer = client->session.tenant;
    core->throttles.of[tenant].credit -= cost_from(core, turn, turn->first);
    if (client->has_waited)
        core->server->tenants.all[tenant].throttled += turn->count;
    client->has_waited = false;
    release_first(core, tenant);
}

NEVER_INLINE void throttle_settle(struct core *core, const struct turn *turn, unsigned next,
                                  size_t written)
{
    int64_t refund = cost_from(core, turn, next);
    size_t bytes = written;
    for (unsigned i = turn->first; i < next; i++)
        bytes += core->round.requests[i].length;
    if (bytes > BYTES_PER_REQUEST) {
        int64_t paid = cost_from(core, turn, turn->first) - refund;
        refund -= MAX((int64_t)(bytes / BYTES_PER_REQUEST) - paid, 0);
    }
    core->throttles.of[turn->payer].credit += refund;
}

void throttle_datagram(struct core *core, const struct request *auth)
{
    unsigned number = auth->session->tenant;
    struct tenant *tenant = &core->server->tenants.all[number];
    if (tenant->rate == 0)
        return;
    unsigned next = auth - core->round.requests + 1;
    const struct turn *turn = core->round.turns;
    while (turn->first + turn->count < next)
        turn++;
    bool is_over = usable_credit(core, number) == 0;
    for (; next < turn->first + turn->count; next++) {
        struct request *request = &core->round.requests[next];
        if (is_over) {
            request->kind = REQUEST_ANSWERED;
            request->result = BYTES("-TRYAGAIN this user is over its rate limit\r\n");
            tenant->refused++;
            continue;
        }
        core->throttles.of[number].credit -= request_cost(request);
        if (request->route.command != NULL && request->route.command->flags & COMMAND_NO_AUTH)
            return;
    }
}

static bool release_checked(struct core *core)
{
    struct throttles *throttles = &core->throttles;
    const struct passwords *passwords = &core->server->passwords;
    uint64_t checks_done = passwords->checks_done;
    if (throttles->checks_seen == checks_done)
        return false;
    throttles->checks_seen = checks_done;
    bool has_released = false;
    for (struct client *client = TAILQ_FIRST(&throttles->checking), *next; client != NULL;
         client = next) {
        next = TAILQ_NEXT(client, queue);
        unsigned tenant = client->session.awaited_tenant;
        if (passwords->of[tenant].checks_done != client->session.awaited_checks) {
            client->session.awaited_tenant = 0;
            client_set_state(core, client, CLIENT_READY);
            has_released = true;
        }
    }
    return has_released;
}

bool throttles_release(struct core *core)
{
    struct throttles *throttles = &core->throttles;
    bool has_released = release_checked(core);
    if (core->now_ns < throttles->next_due_ns)
        return has_released;
    throttles->next_due_ns = UINT64_MAX;
    FOR_EACH_TENANT (tenant, &throttles->waiting) {
        has_released |= release_first(core, tenant);
        if (TAILQ_EMPTY(&throttles->of[tenant].line))
            tenant_set_remove(&throttles->waiting, tenant);
        else
            note_due(core, tenant);
    }
    return has_released;
}
