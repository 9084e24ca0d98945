// A snapshot that follows etcd. It reads a range of keys and watches it from there. Whatever ends
// the watch (a lost connection, compaction, a restored backup), it starts afresh. A watch that has
// fallen silent is found out by asking now and then whether anything has changed.
#pragma once

#include "control/etcd/client.h"
#include "control/etcd/snapshot.h"

struct mirror {
    struct snapshot snapshot;
    bool is_current;
    struct failure trouble; // why it is not

    struct etcd *etcd;
    void (*changed)(void *context); // is also called when `is_current` changes
    void *context;
    json_t *range;
    struct timer *timer;
    struct etcd_call *reading; // the range, or the watch
    struct etcd_call *probe;
    int64_t probed_revision;
    bool has_lagged; // at the last probe
};

// `prefix` must outlast it.
void mirror_init(struct mirror *mirror, struct control *control, struct etcd *etcd,
                 const char *prefix, void (*changed)(void *context), void *context);
// Takes `range`, and follows it in place of any earlier one.
void mirror_follow(struct mirror *mirror, json_t *range);
void mirror_release(struct mirror *mirror);
