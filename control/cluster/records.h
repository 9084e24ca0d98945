// What a cluster keeps in etcd, under /shrike/CLUSTER/. docs/cluster.md describes each key.
//
// Every later release must read what this one writes. A release may add fields, which earlier ones
// skip and keep. It raises `format` only if earlier ones must refuse the record.
#pragma once

#include "api/cluster_encoding.h"
#include "api/settings.h"
#include "control/etcd/snapshot.h"

#define RECORD_FORMAT 1
#define KEY_ROOT "/shrike/"
#define KEY_AFTER_ROOT "/shrike0"
// In order. Every box follows state/, and the leader boxes/ too.
#define KEY_BOXES "boxes/"
#define KEY_KNOWN KEY_BOXES "known/"
#define KEY_LIVE KEY_BOXES "live/"
#define KEY_STATE "state/"
#define KEY_ASK KEY_STATE "ask/"
#define KEY_LEADER KEY_STATE "leader"
#define KEY_MAP KEY_STATE "map"
#define KEY_RESTORED KEY_STATE "restored"
#define KEY_SHARED KEY_STATE "shared"
#define KEY_UNHEARD KEY_STATE "unheard/"
#define KEY_AFTER_STATE "state0"
#define KEY_SUMMARIES "summaries/"

// etcd takes requests of up to 1.5 MB.
#define RECORD_MAX_MAP ((size_t)1400 << 10)
#define BOX_ID_SIZE 33
#define BOX_MAX_ENDED 8

// A daemon's account of its box.
struct box_record {
    char id[BOX_ID_SIZE]; // of the machine's boot and the runtime folder
    enum role role;
    char version[32];
    struct cluster_member member; // its latest dataplane
    char domain[CLUSTER_MAX_NAME + 1];
    uint64_t capacity;
    unsigned copies;
    uint64_t ended[BOX_MAX_ENDED]; // incarnations that are known to have ended, then zeros

    // Only in a live record.
    bool answers;
    uint64_t epoch;
    uint64_t serial;
    uint64_t used; // bytes of keys, roughly
    uint64_t room; // and how many it can hold
    struct node_report *report;
};

json_t *box_record_to_json(const struct box_record *record, bool is_live);
bool box_record_has_ended(const struct box_record *record, uint64_t incarnation);
// Does nothing if the list has it, or is full.
void box_record_add_ended(struct box_record *record, uint64_t incarnation);

// What the operator wants of a node.
enum wish {
    WISH_NONE,
    WISH_SERVE,
    WISH_DRAIN,
};

// The shared record is JSON: {format, serial, copies, paused, nodes, removed, tenants}.
// These take NULL for one that does not exist yet.
json_t *shared_copy(json_t *shared);
uint64_t shared_serial(json_t *shared);
unsigned shared_copies(json_t *shared); // 0 until the cluster is formed
enum wish shared_wish(json_t *shared, const char *name);
void shared_set_wish(json_t *shared, const char *name, enum wish wish);
// Whether the operator has declared that this dataplane has ended.
bool shared_is_removed(json_t *shared, uint64_t incarnation);

// These give what lasts as long as the entry. NULL if `entry` is, or if it cannot be read.
const struct box_record *entry_box(struct snapshot_entry *entry);
json_t *entry_json(struct snapshot_entry *entry);

struct cluster_state {
    const struct cluster_map *map; // NULL before the first
    json_t *shared;
    const char *leader; // NULL if there is none
};

// Fails if the map or the shared record is damaged, or is of a later release.
bool cluster_state_read(struct cluster_state *state, const struct snapshot *snapshot,
                        struct failure *failure);

json_t *json_id(uint64_t id);
uint64_t json_id_value(json_t *text);
// 0 unless the field is a positive number.
uint64_t json_count(json_t *object, const char *field);
