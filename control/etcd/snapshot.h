// A copy of some of etcd's keys, as they were at one revision.
#pragma once

#include "control/etcd/requests.h"

struct snapshot_entry {
    char *key; // without the snapshot's prefix
    struct bytes value;
    int64_t revision; // of its last change
    int64_t lease;
    // The reader's own form of the value. It lasts until the value changes.
    void *parsed;
    void (*free_parsed)(void *parsed);
};

// Starts zeroed, but for `prefix`.
struct snapshot {
    const char *prefix;
    int64_t revision;
    size_t count;
    size_t room;
    struct snapshot_entry *entries; // in order of key
};

void snapshot_clear(struct snapshot *snapshot);
// Adds the keys of a reply to a range request.
void snapshot_add_range(struct snapshot *snapshot, json_t *reply);
// Applies the events of a watch's message.
void snapshot_apply(struct snapshot *snapshot, json_t *message);

// NULL if there is none.
struct snapshot_entry *snapshot_find(const struct snapshot *snapshot, const char *key);
// The first entry whose key starts with `folder`, or the one after `previous`; then NULL.
struct snapshot_entry *snapshot_next(const struct snapshot *snapshot, const char *folder,
                                     struct snapshot_entry *previous);

static inline int64_t snapshot_revision_of(const struct snapshot *snapshot, const char *key)
{
    const struct snapshot_entry *entry = snapshot_find(snapshot, key);
    return entry != NULL ? entry->revision : 0;
}
