// Replies that list the cells of a collection: in order, at random, or a step of a scan.
#pragma once

#include "commands/collection_key.h"

// The value of a sorted set's member is its score.
enum cell_parts {
    CELL_NAME = 1 << 0,
    CELL_VALUE = 1 << 1,
    CELL_BOTH = CELL_NAME | CELL_VALUE,
    CELL_PAIR = CELL_BOTH | 1 << 2, // in an array of two
};

// The parts for WITHSCORES and WITHVALUES, which RESP3 pairs up.
static inline enum cell_parts cell_parts_with(const struct reply *reply, bool has_values)
{
    return !has_values ? CELL_NAME : reply->protocol == 3 ? CELL_PAIR : CELL_BOTH;
}

static inline void reply_cell_array(struct reply *reply, size_t count, enum cell_parts parts)
{
    reply_array(reply, parts == CELL_BOTH ? 2 * count : count);
}

// The cells on one side of a gap, with no header.
void reply_cells(struct reply *reply, const struct collection *collection, struct rope_place gap,
                 enum side side, size_t count, enum cell_parts parts);
// The same as the end of a read of that key, which goes in slices if it is long.
void reply_cell_range(struct call *call, const struct key *key, const struct collection *collection,
                      struct rope_place gap, enum side side, size_t count, enum cell_parts parts);
// With a header: that of a map for CELL_BOTH, of a set for a set, and else of an array.
void serve_all(struct call *call, enum value_type type, enum cell_parts parts);

// Draws distinct ranks below a total, in rising order. A copy draws the same ones.
struct rank_sample {
    uint64_t random;
    size_t next; // the least rank that may still come
    size_t total;
    size_t left;
};

// `count` is `total` at most.
struct rank_sample rank_sample_start(struct store *store, size_t total, size_t count);
size_t rank_sample_next(struct rank_sample *sample);
void reply_sample(struct reply *reply, const struct collection *collection,
                  struct rank_sample sample, enum cell_parts parts);

// `with_word` asks for values too; NULL if the type has none.
void serve_random(struct call *call, enum value_type type, const char *with_word);
void serve_scan(struct call *call, enum value_type type);
