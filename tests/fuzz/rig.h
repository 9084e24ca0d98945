// Boxes of the cluster simulation, and a host beside them from which a fuzzer connects.
#pragma once

#include "api/slot_set.h"
#include "engine/core.h"
#include "resp/reply_reader.h"
#include "tests/fuzz/fuzz.h"
#include "tests/sim/cluster/box.h"

#define RIG_BOXES 3
#define RIG_POOL_SIZE ((size_t)16 << 20)

struct rig {
    struct wire wire;
    struct box boxes[RIG_BOXES];
    struct transport *transport; // the fuzzer's
    struct chunk_pool pool;
    _Alignas(CACHE_LINE) char pool_memory[RIG_POOL_SIZE];
};

// A connection of the fuzzer's. Starts zeroed.
struct caller {
    struct stream_handler handler;
    struct stream *stream; // NULL while it is closed
    bool expects_resp;     // anything else is a fault
    struct reply_reader reader;
};

// Starts no box.
void rig_start(struct rig *rig);
// Runs the boxes until they fall idle.
void rig_settle(struct rig *rig);

// Connects first, if it is closed.
void rig_send(struct rig *rig, struct caller *caller, const struct box *box, struct bytes bytes);
void rig_adopt(struct caller *caller, struct stream *stream);
void rig_hang_up(struct rig *rig, struct caller *caller);

// Checks the structure of every store, and of every value in it.
void box_check(struct box *box);
// Gives every slot to one box, and makes the other a replica of those in `copied`.
void map_make(struct cluster_map *map, const struct box *primary, const struct box *replica,
              const struct slot_set *copied);
