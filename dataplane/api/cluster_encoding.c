#include "api/cluster_encoding.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>

#include "api/settings.h"
#include "base/varint.h"

#define MAP_MAGIC BYTES("SHRM")
#define REPORT_MAGIC BYTES("SHRR")
#define MAX_HEADER (8 * VARINT_MAX_SIZE)
#define MAX_MEMBER (32 + CLUSTER_MAX_NAME)
#define MAX_PLAN (5 * VARINT_MAX_SIZE)

enum {
    FLAG_REPLICAS = 3,
    FLAG_FIRST_EXTRA = 1 << 2,
    FLAG_WITNESS_KNOWN = 1 << 6,
    FLAG_ALL = (1 << 7) - 1,
};

static char *put_id(char *to, uint64_t id)
{
    store_u64(to, htole64(id));
    return to + sizeof(id);
}

static char *put_sized(char *to, struct bytes bytes)
{
    return mempcpy(varint_put(to, bytes.length), bytes.data, bytes.length);
}

static char *put_member(char *to, const struct cluster_member *member)
{
    const union endpoint *endpoint = &member->endpoint;
    struct bytes address = endpoint->any.sa_family == AF_INET6
                               ? (struct bytes){(const char *)&endpoint->v6.sin6_addr, 16}
                               : (struct bytes){(const char *)&endpoint->v4.sin_addr, 4};
    to = put_sized(put_id(to, member->incarnation), address);
    return put_sized(varint_put(to, endpoint_port(endpoint)), bytes_of_text(member->name));
}

static char *put_plan(char *to, const struct slot_plan *plan, uint64_t map_epoch)
{
    uint16_t holders[PLAN_MAX_MEMBERS];
    unsigned count = slot_plan_holders(plan, holders);
    const uint16_t extras[] = {plan->witness, plan->learner, plan->yielding, plan->leaving};
    unsigned flags = (count - 1) | (plan->witness_known ? FLAG_WITNESS_KNOWN : 0);
    for (unsigned i = 0; i < COUNT_OF(extras); i++)
        flags |= extras[i] != MEMBER_NONE ? FLAG_FIRST_EXTRA << i : 0;
    to = varint_put(varint_put(varint_put(to, flags), map_epoch - plan->epoch), plan->birth);
    for (unsigned i = 0; i < count; i++)
        to = varint_put(to, holders[i]);
    for (unsigned i = 0; i < COUNT_OF(extras); i++) {
        if (extras[i] != MEMBER_NONE)
            to = varint_put(to, extras[i]);
    }
    return to;
}

static char *put_start(char *to, struct bytes magic)
{
    CHECK(to != NULL);
    return varint_put(mempcpy(to, magic.data, magic.length), CLUSTER_ENCODING_VERSION);
}

struct bytes cluster_map_encode(const struct cluster_map *map)
{
    char *data =
        malloc(MAX_HEADER + (size_t)map->member_count * MAX_MEMBER + SLOT_COUNT * MAX_PLAN);
    char *to = put_id(varint_put(put_start(data, MAP_MAGIC), map->epoch), map->lineage);
    to = varint_put(to, map->member_count);
    for (unsigned i = 0; i < map->member_count; i++)
        to = put_member(to, &map->members[i]);
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        to = put_plan(to, &map->slots[slot], map->epoch);
    return (struct bytes){data, (size_t)(to - data)};
}

struct bytes node_report_encode(const struct node_report *report)
{
    char *data =
        malloc(MAX_HEADER + (2 * report->peer_count + report->slot_count) * VARINT_MAX_SIZE);
    char *to =
        varint_put(put_id(put_start(data, REPORT_MAGIC), report->incarnation), report->epoch);
    to = varint_put(varint_put(to, report->peer_count), report->slot_count);
    for (unsigned i = 0; i < report->peer_count; i++)
        to = varint_put(put_id(to, report->peers[i].incarnation), report->peers[i].silent_ms);
    for (unsigned i = 0, next = 0; i < report->slot_count; next = report->slots[i++].slot + 1U)
        to = varint_put(to, (report->slots[i].slot - next) * 4 + report->slots[i].progress);
    return (struct bytes){data, (size_t)(to - data)};
}

// Once it is broken it yields zeros, so that one check can follow many reads.
struct reader {
    struct bytes rest;
    bool broken;
};

static void take_bytes(struct reader *reader, void *to, size_t length)
{
    reader->broken |= length > reader->rest.length;
    if (reader->broken) {
        memset(to, 0, length);
        return;
    }
    memcpy(to, reader->rest.data, length);
    reader->rest = bytes_after(reader->rest, length);
}

static uint64_t take_number(struct reader *reader, uint64_t most)
{
    uint64_t number;
    reader->broken |= !varint_take(&reader->rest, &number) || number > most;
    return reader->broken ? 0 : number;
}

static uint64_t take_id(struct reader *reader)
{
    uint64_t id;
    take_bytes(reader, &id, sizeof(id));
    return le64toh(id);
}

static bool take_start(struct reader *reader, struct bytes magic, const char *what,
                       struct failure *failure)
{
    char found[4];
    take_bytes(reader, found, sizeof(found));
    uint64_t version = take_number(reader, UINT32_MAX);
    if (version == 0 || memcmp(found, magic.data, sizeof(found)) != 0)
        return fail_with(failure, "this is not a Shrike %s", what);
    return version <= CLUSTER_ENCODING_VERSION ||
           fail_with(failure,
                     "the %s has format %" PRIu64 ", and this release reads up to %d; "
                     "upgrade Shrike on this box",
                     what, version, CLUSTER_ENCODING_VERSION);
}

static bool take_member(struct reader *reader, struct cluster_member *member)
{
    memset(member, 0, sizeof(*member));
    member->incarnation = take_id(reader);
    union endpoint *endpoint = &member->endpoint;
    size_t size = take_number(reader, 16);
    bool is_v6 = size == 16;
    if (!is_v6 && size != 4)
        return false;
    endpoint->any.sa_family = is_v6 ? AF_INET6 : AF_INET;
    take_bytes(reader, is_v6 ? (void *)&endpoint->v6.sin6_addr : &endpoint->v4.sin_addr, size);
    *(is_v6 ? &endpoint->v6.sin6_port : &endpoint->v4.sin_port) =
        htons((uint16_t)take_number(reader, UINT16_MAX));
    size_t length = take_number(reader, CLUSTER_MAX_NAME);
    take_bytes(reader, member->name, length);
    return !reader->broken && member->incarnation != 0 && strlen(member->name) == length &&
           cluster_name_is_valid(member->name);
}

static bool is_among(uint16_t member, const uint16_t *members, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        if (members[i] == member)
            return true;
    }
    return false;
}

static bool plan_is_sound(const struct slot_plan *plan)
{
    uint16_t members[PLAN_MAX_MEMBERS];
    unsigned holders = slot_plan_holders(plan, members);
    CHECK(holders > 0);
    unsigned count = slot_plan_members(plan, members);
    for (unsigned i = 1; i < count; i++) {
        if (is_among(members[i], members, i))
            return false;
    }
    return (plan->witness == MEMBER_NONE || holders == 1) &&
           (plan->learner == MEMBER_NONE || holders <= CLUSTER_MAX_COPIES) &&
           (plan->yielding == MEMBER_NONE || is_among(plan->yielding, members + 1, holders - 1)) &&
           (plan->leaving == MEMBER_NONE || is_among(plan->leaving, members, holders));
}

static bool take_plan(struct reader *reader, const struct cluster_map *map, struct slot_plan *plan)
{
    *plan = SLOT_PLAN_EMPTY;
    unsigned last_member = map->member_count - 1;
    uint64_t flags = take_number(reader, FLAG_ALL);
    plan->witness_known = (flags & FLAG_WITNESS_KNOWN) != 0;
    plan->epoch = map->epoch - take_number(reader, map->epoch - 1);
    plan->birth = take_number(reader, plan->epoch);
    plan->primary = (uint16_t)take_number(reader, last_member);
    for (unsigned i = 0; i < (flags & FLAG_REPLICAS); i++)
        plan->replicas[i] = (uint16_t)take_number(reader, last_member);
    uint16_t *extras[] = {&plan->witness, &plan->learner, &plan->yielding, &plan->leaving};
    for (unsigned i = 0; i < COUNT_OF(extras); i++) {
        if ((flags & (FLAG_FIRST_EXTRA << i)) != 0)
            *extras[i] = (uint16_t)take_number(reader, last_member);
    }
    return !reader->broken && plan_is_sound(plan);
}

static int id_compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(uint64_t));
}

static bool members_are_distinct(const struct cluster_map *map)
{
    uint64_t ids[CLUSTER_MAX_MEMBERS];
    for (unsigned i = 0; i < map->member_count; i++)
        ids[i] = map->members[i].incarnation;
    qsort(ids, map->member_count, sizeof(ids[0]), id_compare);
    for (unsigned i = 1; i < map->member_count; i++) {
        if (ids[i] == ids[i - 1])
            return false;
    }
    return true;
}

bool cluster_map_decode(struct bytes encoded, struct cluster_map *map, struct failure *failure)
{
    struct reader reader = {.rest = encoded};
    if (!take_start(&reader, MAP_MAGIC, "slot map", failure))
        return false;
    map->epoch = take_number(&reader, INT64_MAX / 2);
    map->lineage = take_id(&reader);
    map->member_count = (uint32_t)take_number(&reader, CLUSTER_MAX_MEMBERS);
    if (map->epoch == 0 || map->member_count == 0)
        return fail_with(failure, "the slot map has a damaged header");
    for (unsigned i = 0; i < map->member_count; i++) {
        if (!take_member(&reader, &map->members[i]))
            return fail_with(failure, "the slot map is damaged at member %u", i);
    }
    if (!members_are_distinct(map))
        return fail_with(failure, "the slot map lists a member twice");
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        if (!take_plan(&reader, map, &map->slots[slot]))
            return fail_with(failure, "the slot map is damaged at slot %u", slot);
    }
    return reader.rest.length == 0 || fail_with(failure, "the slot map goes on past its end");
}

struct node_report *node_report_decode(struct bytes encoded, struct failure *failure)
{
    struct reader reader = {.rest = encoded};
    if (!take_start(&reader, REPORT_MAGIC, "report", failure))
        return NULL;
    uint64_t incarnation = take_id(&reader);
    uint64_t epoch = take_number(&reader, INT64_MAX);
    unsigned peer_count = (unsigned)take_number(&reader, CLUSTER_MAX_MEMBERS);
    struct node_report *report =
        node_report_allocate(peer_count, (unsigned)take_number(&reader, SLOT_COUNT));
    report->incarnation = incarnation;
    report->epoch = epoch;
    for (unsigned i = 0; i < peer_count; i++) {
        report->peers[i].incarnation = take_id(&reader);
        report->peers[i].silent_ms = (uint32_t)take_number(&reader, UINT32_MAX);
    }
    uint64_t next = 0;
    for (unsigned i = 0; i < report->slot_count; i++) {
        uint64_t entry = take_number(&reader, UINT32_MAX);
        next += entry / 4;
        report->slots[i] = (struct led_slot){(uint16_t)next++, entry % 4};
    }
    if (!reader.broken && reader.rest.length == 0 && next <= SLOT_COUNT)
        return report;
    free(report);
    fail_with(failure, "the report is damaged");
    return NULL;
}
