// How writes reach the replication above the commands. A lone node has no journal.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct call;
struct element;
struct key;

// An element that LFANOUT pushes on many keys.
struct fanout {
    const struct element *element;
    unsigned side;
    uint32_t max_length;
    uint32_t old_length; // of the list that it was last pushed on
};

struct journal {
    // Takes the place of each run of a write command, and runs it.
    void (*run)(struct call *call);
    // After LFANOUT has pushed on a key, or found it missing. It may evict.
    void (*fanned_out)(struct call *call, const struct key *key, const struct fanout *fanout);
    // Around the commands of a transaction.
    void (*open_group)(struct call *call);
    void (*close_group)(struct call *call);
    // Removes the tenant's keys from the slots that the node leads. False if the call has paused.
    bool (*flush)(struct call *call);
};
