// What has been found wrong in the last hour. A finding that is raised again goes on.
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define FINDINGS_CAPACITY 256

enum finding_kind {
    FINDING_HOT_KEY,
    FINDING_LARGE_KEY,
    FINDING_LARGE_REPLY,
    FINDING_SPIKE,
    FINDING_CHURN,
    FINDING_MISSES,
    FINDING_ERRORS,
    FINDING_TENANT_LIMIT,
    FINDING_KIND_COUNT,
};

extern const char *const finding_names[FINDING_KIND_COUNT];

struct finding {
    enum finding_kind kind;
    json_t *tenant;  // a name, or null for the box
    json_t *subject; // tells findings of one kind and tenant apart
    json_t *text;
    json_t *evidence;
    double strength;
    int64_t since; // Unix seconds
    int64_t until;
    int64_t worded; // when the text and the evidence were taken
};

// Starts zeroed.
struct findings {
    size_t count;
    struct finding all[FINDINGS_CAPACITY];
};

// Takes the finding's JSON, and sets its times. Of recent evidence, the strongest is kept.
void findings_raise(struct findings *findings, struct finding finding, int64_t now);
// Those that lasted beyond `from`, latest first. `tenant` is NULL for all.
json_t *findings_list(const struct findings *findings, const char *tenant, int64_t from,
                      int64_t now);
// How many of each kind are active.
json_t *findings_count(const struct findings *findings, int64_t now);
void findings_clear(struct findings *findings);
