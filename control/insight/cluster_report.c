#include "control/insight/cluster_report.h"

#include <stdlib.h>
#include <sys/param.h>

#include "api/json_field.h"
#include "control/common/allocate.h"

// A key with 0.3% of the cluster's traffic is left out only by proxies that see little of it.
#define SHARED_KEYS 1024
#define SHARED_FINDINGS 32

#define BIT(member) (1U << (member))
#define NODE_COUNTERS (BIT(COUNT_HITS) | BIT(COUNT_MISSES) | BIT(COUNT_EVICTIONS))
#define NODE_GAUGES (BIT(GAUGE_KEYS) | BIT(GAUGE_MEMORY) | BIT(GAUGE_MEMORY_LIMIT))
#define CLIENT_ITEMS (BIT(SUMMARY_KEY) | BIT(SUMMARY_CLIENT) | BIT(SUMMARY_REPLY))

static bool is_kind(const json_t *finding, enum finding_kind kind)
{
    return strcmp(json_string_value(json_object_get(finding, "kind")), finding_names[kind]) == 0;
}

// A node's clients are proxies, so only what it finds in its data is of use.
static json_t *shared_findings(json_t *findings, enum role role)
{
    for (size_t i = json_array_size(findings); i-- > 0;) {
        json_t *finding = json_array_get(findings, i);
        if (role == ROLE_NODE && !is_kind(finding, FINDING_LARGE_KEY) &&
            !is_kind(finding, FINDING_MISSES) && !is_kind(finding, FINDING_TENANT_LIMIT))
            json_array_remove(findings, i);
    }
    while (json_array_size(findings) > SHARED_FINDINGS)
        json_array_remove(findings, SHARED_FINDINGS);
    return findings;
}

struct summary cluster_report_part(const struct ledger *ledger, const struct insight_query *query,
                                   enum role role, int64_t now_ms)
{
    struct digest digest = {0};
    unsigned skipped = BIT(SUMMARY_OPENER) | (role == ROLE_NODE ? CLIENT_ITEMS : 0);
    struct window window =
        ledger_read(ledger, ledger_now(ledger, now_ms), query->seconds,
                    &(struct intake){.tenant = query->tenant, .skipped_kinds = skipped}, &digest);
    const struct account *own = query->tenant ? digest_account(&digest, query->tenant) : NULL;
    json_t *note = json_pack(
        "{s:I, s:I, s:I, s:o}", "from", (json_int_t)window.from, "to", (json_int_t)window.to,
        "unique_keys", (json_int_t)digest_unique_keys(&digest, own != NULL ? own : &digest.box),
        "findings",
        shared_findings(findings_list(&ledger->findings, query->tenant, window.from, window.to),
                        role));
    char *text = json_dumps(note, JSON_COMPACT);
    json_decref(note);
    if (query->tenant == NULL)
        digest_pool_uniques(&digest);
    skipped |= role == ROLE_NODE ? BIT(SUMMARY_UNIQUES) : 0;

    struct summary part = digest_encode(&digest, skipped, SHARED_KEYS, bytes_of_text(text));
    for (size_t keys = SHARED_KEYS / 2; part.length > SUMMARY_MAX_SIZE && keys > 0; keys /= 2) {
        free(part.data);
        part = digest_encode(&digest, skipped, keys, bytes_of_text(text));
    }
    free(text);
    digest_clear(&digest);
    return part;
}

struct merging {
    const struct cluster_map *map;
    json_t *unheard; // the slots of each of the map's members, by name, until it is heard of
    struct digest cluster;
    struct window window;
    uint64_t node_requests;
    uint64_t busiest;
    size_t leading_nodes;
    json_t *lists; // nodes, proxies, missing and findings
};

// NULL unless the part starts with a whole note.
static json_t *read_note(struct bytes part)
{
    struct summary_record record;
    if (!summary_read(&part, &record) || record.kind != SUMMARY_NOTE)
        return NULL;
    return json_loadb(record.texts[0].data, record.texts[0].length, 0, NULL);
}

static const char *member_name(const struct cluster_map *map, uint16_t member)
{
    return member < map->member_count ? map->members[member].name : NULL;
}

static json_t *count_slots(const struct cluster_map *map)
{
    json_t *members = json_object();
    if (map == NULL)
        return members;
    struct {
        int led;
        int copied;
    } *counts = control_allocate((map->member_count + 1) * sizeof(*counts));
    for (size_t slot = 0; slot < SLOT_COUNT; slot++) {
        uint16_t holders[PLAN_MAX_MEMBERS];
        for (unsigned i = slot_plan_holders(&map->slots[slot], holders); i-- > 0;) {
            counts[holders[i]].led += i == 0;
            counts[holders[i]].copied += i > 0;
        }
    }
    for (uint32_t i = 0; i < map->member_count; i++)
        json_object_set_new(
            members, map->members[i].name,
            json_pack("{s:i, s:i}", "slots", counts[i].led, "replica_slots", counts[i].copied));
    free(counts);
    return members;
}

static void add_box_row(struct merging *merging, const struct box_summary *part, json_t *note,
                        struct window window)
{
    struct digest box = {0};
    digest_absorb(&box, part->bytes,
                  &(struct intake){.skipped_kinds = CLIENT_ITEMS | BIT(SUMMARY_UNIQUES)});
    json_t *row = report_account(&box.box, &box.box, window);
    json_object_update_new(row, json_pack("{s:s, s:O?}", "name", part->name, "unique_keys",
                                          json_object_get(note, "unique_keys")));
    static const char *const limits[] = {"memory_limit", "rate_limit", "connection_limit"};
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        json_object_del(row, limits[i]);
    if (part->role == ROLE_NODE) {
        uint64_t uses = box.box.traffic.counters[COUNT_KEY_USES];
        json_object_update_new(row, json_pack("{s:i, s:i}", "slots", 0, "replica_slots", 0));
        json_object_update(row, json_object_get(merging->unheard, part->name));
        merging->leading_nodes += field_integer(row, "slots") > 0 || uses > 0;
        merging->node_requests += uses;
        merging->busiest = MAX(merging->busiest, uses);
    }
    json_array_append_new(
        json_object_get(merging->lists, part->role == ROLE_NODE ? "nodes" : "proxies"), row);
    digest_clear(&box);
}

static void add_part(struct merging *merging, const struct box_summary *part)
{
    static const struct intake of_node = {
        .skipped_kinds = ~(BIT(SUMMARY_COUNTERS) | BIT(SUMMARY_GAUGES) | BIT(SUMMARY_LARGE_KEY)),
        .skipped_counters = ~NODE_COUNTERS,
        .skipped_gauges = ~NODE_GAUGES,
    };
    static const struct intake of_proxy = {
        .skipped_kinds = BIT(SUMMARY_LARGE_KEY),
        .skipped_counters = NODE_COUNTERS,
        .skipped_gauges = NODE_GAUGES,
    };
    json_t *note = read_note(part->bytes);
    if (note == NULL) {
        json_array_append_new(json_object_get(merging->lists, "missing"), json_string(part->name));
        return;
    }
    struct window window = {field_integer(note, "from"), field_integer(note, "to")};
    // Lengths are compared, and not times, since the boxes' clocks may differ.
    if (window.to - window.from >= merging->window.to - merging->window.from)
        merging->window = window;
    digest_absorb(&merging->cluster, part->bytes, part->role == ROLE_NODE ? &of_node : &of_proxy);
    add_box_row(merging, part, note, window);
    size_t i;
    json_t *finding;
    json_array_foreach(json_object_get(note, "findings"), i, finding)
    {
        json_object_set_new(finding, "member", json_string(part->name));
        json_array_append(json_object_get(merging->lists, "findings"), finding);
    }
    json_decref(note);
}

static void set_node(json_t *row, const struct cluster_map *map)
{
    const json_t *slot = json_object_get(row, "slot");
    const char *name = NULL;
    if (map != NULL && slot != NULL)
        name =
            member_name(map, map->slots[(uint64_t)json_integer_value(slot) % SLOT_COUNT].primary);
    if (slot != NULL)
        json_object_set_new(row, "node", name != NULL ? json_string(name) : json_null());
}

static void set_shares(json_t *rows, const char *field)
{
    size_t i;
    json_t *row;
    uint64_t total = 0;
    json_array_foreach(rows, i, row) total += field_integer(row, field);
    json_array_foreach(rows, i, row)
        json_object_set_new(row, "share", report_ratio(field_integer(row, field), total));
}

static bool have_same_holders(const struct slot_plan *a, const struct slot_plan *b)
{
    return a->primary == b->primary && memcmp(a->replicas, b->replicas, sizeof(a->replicas)) == 0;
}

static json_t *report_map(const struct cluster_map *map)
{
    json_t *ranges = json_array();
    for (int first = 0, end = 0; map != NULL && first < SLOT_COUNT; first = end) {
        const struct slot_plan *plan = &map->slots[first];
        while (end < SLOT_COUNT && have_same_holders(plan, &map->slots[end]))
            end++;
        json_t *replicas = json_array();
        for (size_t i = 0; i < CLUSTER_MAX_COPIES; i++) {
            if (member_name(map, plan->replicas[i]) != NULL)
                json_array_append_new(replicas, json_string(member_name(map, plan->replicas[i])));
        }
        json_array_append_new(ranges, json_pack("{s:i, s:i, s:s?, s:o}", "first", first, "last",
                                                end - 1, "primary", member_name(map, plan->primary),
                                                "replicas", replicas));
    }
    return ranges;
}

static json_t *report_merged(struct merging *merging, const struct insight_query *query)
{
    static const char *const keyed[] = {"top_keys", "top_keys_by_bytes", "largest_keys",
                                        "largest_replies"};
    const struct cluster_map *map = merging->map;
    json_t *report = report_digest(&merging->cluster, merging->window, query);
    json_object_update(report, merging->lists);
    size_t place;
    json_t *row;
    for (size_t i = 0; i < COUNT_OF(keyed); i++) {
        json_array_foreach(json_object_get(report, keyed[i]), place, row) set_node(row, map);
    }
    json_array_foreach(json_object_get(report, "findings"), place, row)
        set_node(json_object_get(row, "evidence"), map);
    set_shares(json_object_get(report, "nodes"), "key_uses");
    set_shares(json_object_get(report, "proxies"), "requests");
    json_object_update_new(report, json_pack("{s:n, s:I, s:o, s:o}", "peak_per_second", "epoch",
                                             (json_int_t)(map != NULL ? map->epoch : 0), "skew",
                                             report_ratio(merging->busiest * merging->leading_nodes,
                                                          merging->node_requests),
                                             "map", report_map(map)));
    return report;
}

json_t *cluster_report_merge(const struct box_summary *parts, size_t count,
                             const struct cluster_map *map, const struct insight_query *query)
{
    struct merging merging = {
        .map = map,
        .unheard = count_slots(map),
        .lists = json_pack("{s:[], s:[], s:[], s:[]}", "nodes", "proxies", "missing", "findings"),
    };
    for (size_t i = 0; i < count; i++) {
        add_part(&merging, &parts[i]);
        json_object_del(merging.unheard, parts[i].name);
    }
    // A node whose daemon is down has not been asked, though it may well serve.
    const char *name;
    json_t *slots;
    json_object_foreach(merging.unheard, name, slots)
        json_array_append_new(json_object_get(merging.lists, "missing"), json_string(name));
    json_decref(merging.unheard);
    bool is_known =
        query->tenant == NULL || digest_account(&merging.cluster, query->tenant) != NULL;
    json_t *report = is_known ? report_merged(&merging, query) : NULL;
    digest_clear(&merging.cluster);
    json_decref(merging.lists);
    return report;
}
