#include "control/insight/findings.h"

#include <string.h>

// After a pause this long, the same trouble is a new finding.
#define LONGEST_PAUSE 60
// Weaker evidence replaces what is older than this.
#define EVIDENCE_SECONDS 30

const char *const finding_names[FINDING_KIND_COUNT] = {
    [FINDING_HOT_KEY] = "hot_key",
    [FINDING_LARGE_KEY] = "large_key",
    [FINDING_LARGE_REPLY] = "large_reply",
    [FINDING_SPIKE] = "spike",
    [FINDING_CHURN] = "churn",
    [FINDING_MISSES] = "misses",
    [FINDING_ERRORS] = "errors",
    [FINDING_TENANT_LIMIT] = "tenant_limit",
};

static void release(struct finding *finding)
{
    json_decref(finding->tenant);
    json_decref(finding->subject);
    json_decref(finding->text);
    json_decref(finding->evidence);
}

// The findings stay in the order in which they were last raised.
static struct finding take_out(struct findings *findings, size_t place)
{
    struct finding taken = findings->all[place];
    findings->count--;
    memmove(findings->all + place, findings->all + place + 1,
            (findings->count - place) * sizeof(taken));
    return taken;
}

static bool goes_on(const struct finding *old, const struct finding *finding)
{
    return old->kind == finding->kind && finding->until - old->until <= LONGEST_PAUSE &&
           json_equal(old->tenant, finding->tenant) && json_equal(old->subject, finding->subject);
}

// The oldest of the commonest kind, so that many tenants at their limits do not hide a hot key.
static size_t most_expendable(const struct findings *findings)
{
    size_t counts[FINDING_KIND_COUNT] = {0};
    for (size_t i = 0; i < findings->count; i++)
        counts[findings->all[i].kind]++;
    size_t place = 0;
    for (size_t i = 1; i < findings->count; i++) {
        if (counts[findings->all[i].kind] > counts[findings->all[place].kind])
            place = i;
    }
    return place;
}

void findings_raise(struct findings *findings, struct finding finding, int64_t now)
{
    finding.since = finding.until = finding.worded = now;
    size_t place = 0;
    while (place < findings->count && !goes_on(&findings->all[place], &finding))
        place++;
    if (place < findings->count) {
        struct finding old = take_out(findings, place);
        finding.since = old.since;
        old.until = now;
        if (old.strength > finding.strength && now - old.worded < EVIDENCE_SECONDS) {
            release(&finding);
            finding = old;
        } else {
            release(&old);
        }
    } else if (findings->count == FINDINGS_CAPACITY) {
        struct finding oldest = take_out(findings, most_expendable(findings));
        release(&oldest);
    }
    findings->all[findings->count++] = finding;
}

json_t *findings_list(const struct findings *findings, const char *tenant, int64_t from,
                      int64_t now)
{
    json_t *list = json_array();
    size_t place = 0;
    for (size_t i = findings->count; i-- > 0;) {
        const struct finding *finding = &findings->all[i];
        const char *name = json_string_value(finding->tenant);
        // Those of one moment keep the order in which they were raised.
        if (i + 1 < findings->count && finding[1].until != finding->until)
            place = json_array_size(list);
        if (finding->until <= from || (tenant != NULL && (!name || strcmp(name, tenant) != 0)))
            continue;
        json_array_insert_new(list, place,
                              json_pack("{s:s, s:O, s:I, s:I, s:b, s:O, s:O}", "kind",
                                        finding_names[finding->kind], "tenant", finding->tenant,
                                        "since", (json_int_t)finding->since, "until",
                                        (json_int_t)finding->until, "active", finding->until >= now,
                                        "text", finding->text, "evidence", finding->evidence));
    }
    return list;
}

json_t *findings_count(const struct findings *findings, int64_t now)
{
    json_int_t counts[FINDING_KIND_COUNT] = {0};
    for (size_t i = 0; i < findings->count; i++)
        counts[findings->all[i].kind] += findings->all[i].until >= now;
    json_t *object = json_object();
    for (size_t kind = 0; kind < FINDING_KIND_COUNT; kind++)
        json_object_set_new(object, finding_names[kind], json_integer(counts[kind]));
    return object;
}

void findings_clear(struct findings *findings)
{
    while (findings->count > 0)
        release(&findings->all[--findings->count]);
}
