// What the rest of the daemon can learn of the cluster. `control->cluster` is NULL on a lone node.
#pragma once

#include "api/cluster_map.h"
#include "control/daemon/control.h"

#define SUMMARY_MAX_SIZE ((size_t)256 << 10)

struct cluster;

// The latest map, until the loop next turns. NULL before the first.
const struct cluster_map *cluster_current_map(struct cluster *cluster);

// Returns this box's answer to `question`, in memory that the caller frees.
typedef struct bytes summary_source(void *context, json_t *question);
void cluster_set_summary_source(struct cluster *cluster, summary_source *source, void *context);

struct box_summary {
    const char *name;
    enum role role;
    struct bytes bytes; // aligned as malloc's memory is; empty if the box did not answer in time
};

// Gets a summary for each live box, in order of name, or else an error.
typedef void gather_handler(void *context, const struct box_summary *summaries, size_t count,
                            const char *error);
// Puts `question`, which it takes, to every box, this one too. The handler is called once, within
// a few seconds, and perhaps before this returns.
void cluster_gather(struct cluster *cluster, json_t *question, gather_handler *handle,
                    void *context);
