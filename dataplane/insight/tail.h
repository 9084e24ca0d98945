// A live tail of one core's commands, without their values. Each listener has a tap: a filter, and
// a ring that the core fills and the admin thread empties. A full ring drops and counts.
#pragma once

#include "base/counter.h"
#include "base/lock.h"
#include "commands/command.h"
#include "insight/collector.h"

#define TAIL_TAPS 4
#define TAIL_MAX_PATTERN 256
#define TAIL_ANY_TENANT (-1)

struct tail_filter {
    uint64_t listener; // 0 if the tap is closed
    int tenant;
    size_t pattern_length; // 0 for any command; otherwise one of its keys must match
    char pattern[TAIL_MAX_PATTERN];
    // Unless the name is empty, the client must have this name or this address.
    char client_name[SUMMARY_MAX_CLIENT_NAME + 1];
    union endpoint client_address; // any port if it is 0
};

struct tail_line {
    uint64_t listener;
    int64_t unix_ms;
    const char *command;
    uint64_t bytes_in;
    uint64_t bytes_out;
    uint32_t key_count;
    uint16_t tenant;
    bool is_error;
    struct key_label key;
    struct client_label client;
};

struct tap {
    struct tail_filter filter; // the core's copy
    struct tail_line *lines;
    _Atomic uint64_t written; // the core's release pairs with the admin thread's acquire
    struct counter dropped;

    // The admin thread writes these.
    _Alignas(CACHE_LINE) _Atomic uint64_t read; // pairs with the core's acquire
    _Atomic int64_t lease_end_ms;               // so that a listener that dies costs nothing
    uint64_t dropped_reported;
    struct tail_filter wanted; // guarded by the tail's lock
};

struct tail {
    bool is_open; // some tap is; the core's own
    _Atomic bool has_changed;
    struct lock lock; // the core only ever tries it
    size_t capacity;
    struct tap taps[TAIL_TAPS];
};

// A command that has been answered.
struct tail_command {
    const char *name; // static, and never what the client sent
    const struct bytes *argv;
    struct key_layout keys;
    size_t bytes_in;
    size_t bytes_out;
    bool is_error;
    int64_t unix_ms;
};

size_t tail_size(const struct recorder_plan *plan);
// Takes tail_size bytes of zeroed memory, aligned to a cache line.
struct tail *tail_create(void *memory, const struct recorder_plan *plan);

// For the core. The first takes up new filters and closes taps whose lease has ended.
void tail_serve(struct tail *tail, int64_t now_ms);
void tail_offer(struct tail *tail, const struct sender *sender, const struct tail_command *command);

// For the admin thread. The first also forgets what the tap holds.
void tail_set_filter(struct tail *tail, unsigned tap, const struct tail_filter *filter,
                     int64_t lease_end_ms);
// Writes the lines that fit, renews the lease, and returns how many were dropped since last time.
uint64_t tail_drain(struct tail *tail, unsigned tap, int64_t lease_end_ms,
                    const struct tenant_namer *namer, struct summary_writer *writer);
