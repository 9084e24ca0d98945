#include "api/node_report.h"

#include <stdlib.h>

struct node_report *node_report_allocate(unsigned peer_count, unsigned slot_count)
{
    struct node_report *report = calloc(1, sizeof(*report) + peer_count * sizeof(report->peers[0]) +
                                               slot_count * sizeof(report->slots[0]));
    CHECK(report != NULL);
    report->peer_count = peer_count;
    report->slot_count = slot_count;
    report->slots = (struct led_slot *)&report->peers[peer_count];
    return report;
}

// Only a primary and its followers talk, so two replicas know nothing of each other.
static unsigned mark_peers(const struct cluster_map *map, uint64_t self, bool *is_peer)
{
    unsigned total = 0;
    for (unsigned slot = 0; slot < SLOT_COUNT && map->epoch != 0; slot++) {
        uint16_t members[PLAN_MAX_MEMBERS];
        unsigned count = slot_plan_members(&map->slots[slot], members);
        for (unsigned i = 1; i < count; i++) {
            bool leads = map->members[members[0]].incarnation == self;
            if (!leads && map->members[members[i]].incarnation != self)
                continue;
            uint16_t peer = members[leads ? i : 0];
            total += !is_peer[peer];
            is_peer[peer] = true;
        }
    }
    return total;
}

static bool is_listed(const struct cluster_report *report, unsigned slot)
{
    return report->progress[slot] != SLOT_NOT_PRIMARY || report->declines[slot];
}

struct node_report *node_report_create(const struct cluster_report *report,
                                       const struct cluster_map *map)
{
    bool is_peer[CLUSTER_MAX_MEMBERS] = {0};
    unsigned peer_count = mark_peers(map, report->incarnation, is_peer);
    unsigned slot_count = 0;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        slot_count += is_listed(report, slot);

    struct node_report *compact = node_report_allocate(peer_count, slot_count);
    compact->incarnation = report->incarnation;
    compact->epoch = report->epoch;
    struct peer_silence *peer = compact->peers;
    for (unsigned i = 0; i < map->member_count; i++) {
        if (is_peer[i])
            *peer++ = (struct peer_silence){map->members[i].incarnation, report->silent_ms[i]};
    }
    struct led_slot *led = compact->slots;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        if (is_listed(report, slot))
            *led++ = (struct led_slot){(uint16_t)slot, report->progress[slot]};
    }
    return compact;
}

static int led_slot_compare(const void *slot, const void *led)
{
    return (int)*(const unsigned *)slot - ((const struct led_slot *)led)->slot;
}

static const struct led_slot *find_slot(const struct node_report *report, unsigned slot)
{
    return bsearch(&slot, report->slots, report->slot_count, sizeof(*report->slots),
                   led_slot_compare);
}

enum slot_progress node_report_progress(const struct node_report *report, unsigned slot)
{
    const struct led_slot *led = find_slot(report, slot);
    return led != NULL ? led->progress : SLOT_NOT_PRIMARY;
}

bool node_report_declines(const struct node_report *report, unsigned slot)
{
    const struct led_slot *led = find_slot(report, slot);
    return led != NULL && led->progress == SLOT_NOT_PRIMARY;
}
