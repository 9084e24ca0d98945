// Operators' requests work on the cluster's keys as etcd has them now, on whichever box they come.
#pragma once

#include "control/cluster/parts.h"

// Must end the exchange, now or later. The snapshot and the state last until it returns.
typedef void survey_handler(struct exchange *exchange, const struct snapshot *snapshot,
                            const struct cluster_state *state);

// Reads etcd and calls `handle`, or else fails the exchange.
void survey_run(struct exchange *exchange, survey_handler *handle);

// For a handler. Takes `shared`, a changed copy of the state's, and `reply`. Stores the record and
// replies once this box's dataplane has it. If another change came first, runs the survey again.
void survey_store(struct exchange *exchange, const struct snapshot *snapshot, json_t *shared,
                  json_t *reply);
