// What goes wrong, and what the operator does meanwhile.
#pragma once

#include "tests/sim/cluster/clients.h"
#include "tests/sim/cluster/control.h"

enum weather {
    WEATHER_CALM,     // only adds and drains: no request may fail
    WEATHER_BEARABLE, // fewer nodes fail at once than there are copies: nothing may be lost
    WEATHER_EVICTING, // the same, and any copy may evict
    WEATHER_RECKLESS, // anything at any time: lists may be lost, but only whole
    WEATHER_COUNT,
};

struct simulation {
    enum weather weather;
    uint64_t next_fault_ns;
    uint64_t harm_ends_ns;
    unsigned harmed; // a bit for each node that has failed since the cluster was last whole
    uint64_t crash_ns[BOX_COUNT]; // 0 if none is to come
    uint64_t restart_ns[BOX_COUNT];
    struct wire wire;
    struct box boxes[BOX_COUNT];
    struct control control;
    struct history history;
    struct clients clients;
};

void faults_strike(struct simulation *simulation);
// Starts the boxes that are due.
void faults_mend(struct simulation *simulation);
