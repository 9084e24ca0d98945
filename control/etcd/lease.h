// A lease that is kept alive, and replaced by a new one if it ends.
#pragma once

#include "control/etcd/client.h"

struct lease {
    int64_t id; // 0 while there is none

    struct etcd *etcd;
    void (*changed)(void *context);
    void *context;
    struct timer *timer;
    struct etcd_call *call;
    unsigned failures; // in a row
};

void lease_init(struct lease *lease, struct control *control, struct etcd *etcd,
                void (*changed)(void *context), void *context);
// Stops renewing it.
void lease_release(struct lease *lease);
