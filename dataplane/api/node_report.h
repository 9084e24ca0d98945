// A cluster_report without its empty entries, and with peers named so that it can be read
// without the map that it was made under.
#pragma once

#include "api/cluster_map.h"

struct peer_silence {
    uint64_t incarnation;
    uint32_t silent_ms;
};

// Slots from `first` up to the next run's have this progress. The first run starts at slot 0.
struct progress_run {
    uint16_t first;
    uint8_t progress; // enum slot_progress
};

struct node_report {
    uint64_t incarnation;
    uint64_t epoch;
    unsigned peer_count;
    unsigned run_count;
    struct peer_silence peers[CLUSTER_MAX_PEERS];
    struct progress_run runs[];
};

// `map` is the one that `report` refers to. The caller frees the result.
struct node_report *node_report_create(const struct cluster_report *report,
                                       const struct cluster_map *map);
enum slot_progress node_report_progress(const struct node_report *report, unsigned slot);
