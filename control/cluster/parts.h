// The parts of a daemon's work in a cluster. Private to this folder.
//
//   etcd --mirror--> state --courier--> dataplane --courier--> record --enrolment--> etcd
//   etcd --mirror--> roster --planner--> map --leader--> etcd
//
// No part reacts to single events. Whenever anything changes, each part's `step` compares what is
// with what should be, and makes at most one request at a time.
#pragma once

#include <sys/queue.h>

#include "control/cluster/cluster.h"
#include "control/cluster/records.h"
#include "control/daemon/tenant_storage.h"
#include "control/etcd/lease.h"
#include "control/etcd/mirror.h"

#define ETCD_PATIENCE_MS 3000

struct cluster {
    struct control *control;
    char prefix[ETCD_MAX_KEY];
    struct etcd *etcd;
    struct mirror mirror;
    struct lease lease;
    struct timer *step_timer;
    bool is_stopping;
    struct tenant_storage tenant_storage;

    // This box. Its incarnation is 0 until the dataplane has first answered.
    struct box_record own;
    bool is_in_step; // the dataplane knows nothing that etcd has lost
    bool is_enrolled;
    struct failure trouble; // what keeps this box out of the cluster; empty if nothing does
    struct failure logged;

    struct courier *courier;
    struct enrolment *enrolment;
    struct leader *leader;
    struct compactor *compactor;
    struct gatherer *gatherer;
    LIST_HEAD(, survey) surveys;
};

// Has every part take a step soon. `cluster` is a struct cluster.
void cluster_stir(void *cluster);
// The same after a failure, at a pace that etcd can bear.
void cluster_stir_later(struct cluster *cluster);

struct full_key {
    char text[2 * ETCD_MAX_KEY];
};

struct full_key cluster_key(const struct cluster *cluster, const char *key, const char *name);
// The keys from `first` to the end of state/.
json_t *cluster_range(const struct cluster *cluster, const char *first);

// courier.c: carries the map and the tenants to the dataplane, and its report back.
void courier_start(struct cluster *cluster);
void courier_stop(struct cluster *cluster);
void courier_step(struct cluster *cluster, const struct cluster_state *state);
// `context` is the cluster.
void courier_poll(void *context);
// Notes in the box's record if its dataplane has ended.
void courier_check_pulse(struct cluster *cluster);

// enrolment.c: keeps the box's records in etcd.
void enrolment_start(struct cluster *cluster);
void enrolment_stop(struct cluster *cluster);
void enrolment_step(struct cluster *cluster, const struct cluster_state *state);
// For a daemon that stops: a transaction which says that its node has ended, or NULL if it has not.
json_t *enrolment_last_words(const struct cluster *cluster);

// leader.c: stands for election, and plans while it leads. `state` is NULL if it cannot be read.
void leader_start(struct cluster *cluster);
void leader_stop(struct cluster *cluster);
void leader_step(struct cluster *cluster, const struct cluster_state *state);
// If so, the mirror has the boxes' records too.
bool leader_leads(const struct cluster *cluster);

// compaction.c: the leader discards etcd's history.
void compactor_start(struct cluster *cluster);
void compactor_stop(struct cluster *cluster);
void compactor_step(struct cluster *cluster);

// gather.c
void gatherer_start(struct cluster *cluster);
void gatherer_stop(struct cluster *cluster);
void gatherer_step(struct cluster *cluster);

// survey.c
void surveys_stop(struct cluster *cluster);

// tenant_changes.c
void cluster_change_tenants(struct tenant_storage *storage, struct exchange *exchange);
