// Notices when a keyspace's readers move on to other keys, so that those they left can go early.
//
// Two signs must come together: hits fall well below the usual, and evicted keys are being asked
// for again. A scan shows only the first, and steady traffic only the second.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct demand {
    // Since the last verdict.
    uint32_t fills;   // keys that were written after a miss
    uint32_t returns; // those of them that had ghosts
    uint64_t hits_before;

    float usual_hits_per_fill;
    unsigned clock; // at the last review
    bool has_shifted;
};

// Judges anew once in each tick. `hits` counts from the start.
bool demand_has_shifted(struct demand *demand, uint64_t hits, unsigned clock);
