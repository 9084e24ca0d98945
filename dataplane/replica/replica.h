// A node's part in a cluster: it serves the slots that it is primary for, and keeps copies of other
// nodes' slots. docs/replication.md describes the protocol.
#pragma once

#include "peer/membership.h"

struct replica;

// Takes all of its memory but for logs and buffers, which borrow from the stores. NULL if the
// system has too little.
struct replica *replica_create(const struct settings *settings,
                               const struct membership *membership);
// The largest that the engine's stores always have room to replicate.
size_t replica_largest_write(const struct engine *engine);
// Becomes the role of every core, before any runs.
void replica_attach(struct replica *replica, struct engine *engine);
// On the thread that publishes maps. Takes no lock.
void replica_report(struct replica *replica, struct cluster_report *report);
void replica_destroy(struct replica *replica);
