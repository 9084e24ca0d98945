// Unions, intersections and differences of sets and sorted sets, which may be in any stores.
#pragma once

#include "commands/algebra_source.h"
#include "commands/collection_reply.h"
#include "commands/draft.h"

#define ALGEBRA_MAX_KEYS 4096

enum operation {
    UNION,
    INTERSECTION,
    DIFFERENCE,
};

enum outcome {
    OUTCOME_REPLY,
    OUTCOME_STORE,
    OUTCOME_COUNT,
};

enum aggregate {
    AGGREGATE_SUM,
    AGGREGATE_MIN,
    AGGREGATE_MAX,
};

struct algebra {
    struct call *call;
    enum value_type type; // of the result. Sorted sets may also be made from sets, which score 1
    enum operation operation;
    enum aggregate aggregate;
    struct source *sources; // in the scratch memory
    size_t source_count;

    struct draft draft; // the result. The two trees below are in its store, or 0
    arena_ref totals;   // scores by name
    arena_ref excluded; // the union of all that a difference takes away
};

// Finds the keys from `first` on. False after an error.
bool algebra_start(struct algebra *algebra, struct call *call, enum value_type type,
                   enum operation operation, size_t first, size_t count);

// Each of these replies.
void algebra_reply(struct algebra *algebra, bool with_scores);
// In the call's first key.
void algebra_store(struct algebra *algebra);
// Counts an intersection, and stops at `limit` unless that is 0.
void algebra_count(struct algebra *algebra, size_t limit);

#define ERROR_NEGATIVE_LIMIT "ERR LIMIT can't be negative"
