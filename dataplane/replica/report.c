// What a node tells the leader and INFO.
#include "replica/report.h"

#include <inttypes.h>

#include "commands/text.h"
#include "replica/replica.h"

static void meet(bool *shares, uint16_t member)
{
    if (member != MEMBER_NONE)
        shares[member] = true;
}

// Marks the members that lead a slot which this one follows, or follow one that it leads.
static void find_sharers(const struct cluster_map *map, uint16_t self, bool *shares)
{
    for (const struct slot_plan *plan = map->slots; plan < map->slots + SLOT_COUNT; plan++) {
        if (plan->primary == self) {
            for (unsigned i = 0; i < CLUSTER_MAX_COPIES; i++)
                meet(shares, plan->replicas[i]);
            meet(shares, plan->witness);
            meet(shares, plan->learner);
        } else if (plan_has_follower(plan, self)) {
            meet(shares, plan->primary);
        }
    }
}

static struct acquaintance *find_acquaintance(struct replica *replica, uint64_t incarnation)
{
    for (unsigned i = 0; i < replica->acquaintance_count; i++) {
        if (replica->acquaintances[i].incarnation == incarnation)
            return &replica->acquaintances[i];
    }
    return NULL;
}

static void update_acquaintances(struct replica *replica, const struct cluster_map *map,
                                 uint16_t self)
{
    bool shares[CLUSTER_MAX_MEMBERS] = {0};
    if (self != MEMBER_NONE)
        find_sharers(map, self, shares);
    for (unsigned i = 0; i < replica->acquaintance_count; i++)
        replica->acquaintances[i].member = MEMBER_NONE;
    for (uint32_t member = 0; member < map->member_count; member++) {
        struct acquaintance *known =
            shares[member] ? find_acquaintance(replica, map->members[member].incarnation) : NULL;
        if (known != NULL) {
            known->member = member;
            shares[member] = false;
        }
    }
    unsigned count = 0;
    for (unsigned i = 0; i < replica->acquaintance_count; i++) {
        if (replica->acquaintances[i].member != MEMBER_NONE)
            replica->acquaintances[count++] = replica->acquaintances[i];
    }
    uint64_t mapped_ns = counter_read(&replica->shards[0]->mapped_ns);
    for (uint32_t member = 0; member < map->member_count; member++) {
        if (shares[member])
            replica->acquaintances[count++] =
                (struct acquaintance){map->members[member].incarnation, mapped_ns, member};
    }
    replica->acquaintance_count = count;
}

static void note_heard(struct replica *replica, const struct counter *incarnation,
                       const struct counter *heard_ns)
{
    struct acquaintance *known = find_acquaintance(replica, counter_read(incarnation));
    if (known != NULL)
        known->heard_ns = MAX(known->heard_ns, counter_read(heard_ns));
}

static enum slot_progress progress_of(const struct slot_state *slot, uint64_t now_ns)
{
    if (now_ns >= counter_read(&slot->serve_until_ns))
        return SLOT_WAITING;
    return slot->is_copying ? SLOT_COPYING : SLOT_SETTLED;
}

void replica_report(struct replica *replica, struct cluster_report *report)
{
    const struct cluster_map *map = membership_map(replica->membership);
    uint16_t self = cluster_map_find(map, replica->membership->incarnation);
    report->incarnation = replica->membership->incarnation;
    report->epoch = map->epoch;

    // By the cores' own time, a node that was stopped does not blame its peers on waking.
    uint64_t now_ns = NEVER;
    for (unsigned i = 0; i < replica->shard_count; i++)
        now_ns = MIN(now_ns, counter_read(&replica->shards[i]->tick_ns));
    for (unsigned number = 0; number < SLOT_COUNT; number++) {
        const struct slot_state *slot = &replica->slots[number];
        const struct slot_plan *plan = &map->slots[number];
        bool is_named = self != MEMBER_NONE && plan->primary == self;
        report->declines[number] = is_named && counter_read(&slot->declined_epoch) == plan->epoch;
        report->progress[number] = !is_named || report->declines[number] ? SLOT_NOT_PRIMARY
                                   : counter_read(&slot->led_epoch) != plan->epoch
                                       ? SLOT_WAITING
                                       : progress_of(slot, now_ns);
    }

    update_acquaintances(replica, map, self);
    for (unsigned i = 0; i < replica->channels_ever_used; i++)
        note_heard(replica, &replica->channels[i].incarnation, &replica->channels[i].heard_ns);
    for (unsigned i = 0; i < replica->shard_count; i++) {
        const struct feed *feeds = replica->shards[i]->feeds;
        for (const struct feed *feed = feeds; feed < feeds + SHARD_MAX_FEEDS; feed++)
            note_heard(replica, &feed->incarnation, &feed->heard_ns);
    }
    memset(report->silent_ms, 0, sizeof(report->silent_ms));
    for (unsigned i = 0; i < replica->acquaintance_count; i++) {
        const struct acquaintance *known = &replica->acquaintances[i];
        uint64_t silent_ms = (now_ns - MIN(now_ns, known->heard_ns)) / NS_PER_MS;
        report->silent_ms[known->member] = MIN(silent_ms, UINT32_MAX);
    }
}

static void describe_slots(const struct shard *shard, struct text *text)
{
    unsigned led = 0;
    unsigned served = 0;
    unsigned copying = 0;
    unsigned followed = 0;
    for (unsigned number = 0; number < SLOT_COUNT; number++) {
        const struct slot_state *slot = &shard->replica->slots[number];
        led += slot->phase == PHASE_LEADING;
        served += progress_of(slot, shard->now_ns) != SLOT_WAITING;
        copying += slot->phase == PHASE_LEADING && slot->is_copying;
        followed += slot->source != 0 && slot->standing == STANDING_LEVEL;
    }
    text_add_field(text, "repl_primary_slots", led);
    text_add_field(text, "repl_served_slots", served);
    text_add_field(text, "repl_copying_slots", copying);
    text_add_field(text, "repl_replica_slots", followed);
}

void report_describe(const void *context, struct text *text)
{
    const struct replica *replica = context;
    const struct shard *shard = replica->shards[0];
    text_add_field(text, "repl_map_epoch", shard->map_epoch);
    describe_slots(shard, text);

    uint64_t log_bytes = 0;
    for (unsigned i = 0; i < replica->shard_count; i++) {
        FOR_EACH_FEED(index, replica->shards[i]->feeds_in_use)
        log_bytes += replica->shards[i]->feeds[index].log.length;
    }
    text_add_field(text, "repl_log_bytes", log_bytes);
#define ADD_TOTAL(name)                                                  \
    {                                                                    \
        uint64_t total = 0;                                              \
        for (unsigned i = 0; i < replica->shard_count; i++)              \
            total += counter_read(&replica->shards[i]->statistics.name); \
        text_add_field(text, #name, total);                              \
    }
    SHARD_STATISTICS(ADD_TOTAL)
#undef ADD_TOTAL
}
