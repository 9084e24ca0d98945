// A cluster_report without its empty entries, and with peers named so that it can be read
// without the map that it was made under.
#pragma once

#include "api/cluster_map.h"

struct peer_silence {
    uint64_t incarnation;
    uint32_t silent_ms;
};

struct led_slot {
    uint16_t slot;
    uint8_t progress; // enum slot_progress; SLOT_NOT_PRIMARY if the node declines the slot
};

struct node_report {
    uint64_t incarnation;
    uint64_t epoch;
    unsigned peer_count;
    unsigned slot_count;
    struct led_slot *slots;      // in rising order, in the same allocation
    struct peer_silence peers[]; // the primaries that it follows, and its own followers
};

// The caller frees what these two return.
struct node_report *node_report_allocate(unsigned peer_count, unsigned slot_count);
// `map` is the one that `report` refers to.
struct node_report *node_report_create(const struct cluster_report *report,
                                       const struct cluster_map *map);

enum slot_progress node_report_progress(const struct node_report *report, unsigned slot);
bool node_report_declines(const struct node_report *report, unsigned slot);
