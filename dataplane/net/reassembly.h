// Segments that came ahead of a gap. They stay in their mbufs, in a list in sequence order.
#pragma once

#include "net/segment.h"

struct fragment {
    struct fragment *next;
    struct frame_range payload; // holds a reference to its frame
    uint32_t seq;
};

// Shared by a core's connections, so that together they hold a bounded number of mbufs.
struct fragment_pool {
    struct fragment *free;
    struct fragment *retired; // the handler may still be reading these
    uint32_t used;
    uint32_t share; // the most for one connection
};

struct reassembly {
    struct fragment *first;
    struct fragment *last;
    uint32_t count;
    uint32_t latest_seq;
};

enum reassembly_result {
    REASSEMBLY_KEPT,
    REASSEMBLY_DUPLICATE,
    REASSEMBLY_FULL
};

void fragment_pool_init(struct fragment_pool *pool, struct fragment *fragments, uint32_t count);
// Lets go of the frames of retired fragments.
void fragment_pool_sweep(struct fragment_pool *pool);

enum reassembly_result reassembly_add(struct reassembly *reassembly, struct fragment_pool *pool,
                                      uint32_t seq, struct frame_range payload);
// Takes out the bytes that start at `seq`, if they are here. They last until the next sweep.
bool reassembly_take(struct reassembly *reassembly, struct fragment_pool *pool, uint32_t seq,
                     struct frame_range *payload);
void reassembly_clear(struct reassembly *reassembly, struct fragment_pool *pool);
// The blocks to report: that of the latest segment (RFC 2018, 4), then the highest ones.
unsigned reassembly_blocks(const struct reassembly *reassembly,
                           struct seq_range blocks[TCP_MAX_SACK_BLOCKS]);
