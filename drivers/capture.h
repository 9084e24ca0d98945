// Packet capture on the DPDK port. Each core copies the frames that match into a ring of its own,
// and one reader merges the rings in time order. A core never waits: a full ring drops and counts.
//
//   core:    capture_is_on -> capture_stage -> (transmit) -> capture_commit
//   reader:  capture_start -> capture_read ... -> capture_stop -> capture_read ... -> capture_clear
#pragma once

#include <pcap/pcap.h>

#include "api/capture.h"
#include "api/settings.h"
#include "base/counter.h"

#define CAPTURE_RING_SIZE ((size_t)2 << 20)
#define CAPTURE_MAX_BURST 256

struct rte_mbuf;

struct capture_tap {
    // Written by the core.
    _Alignas(CACHE_LINE) _Atomic bool is_writing;
    _Atomic uint64_t head;    // its release pairs with the reader's acquire
    _Atomic uint64_t last_ns; // no later record is older than this
    struct counter dropped;
    struct {
        uint64_t head;
        unsigned dropped;
    } staged[CAPTURE_MAX_BURST + 1]; // what to commit if the port takes this many frames

    // Written by the reader.
    _Alignas(CACHE_LINE) _Atomic uint64_t tail;
    char *ring;
};

struct capture {
    _Alignas(CACHE_LINE) _Atomic bool is_on;
    _Atomic uint64_t deadline_ns; // past it, the first core that sees a frame turns the capture off
    // The reader writes these while the capture is off.
    unsigned core_count;
    uint32_t id; // counts the captures
    uint64_t unix_offset_ns;
    uint32_t snap_length;
    struct bpf_program filter;
    struct bpf_insn instructions[CAPTURE_MAX_INSTRUCTIONS];
    struct capture_tap taps[SETTINGS_MAX_CORES];
};

// The rings become resident only while they are used.
struct capture *capture_create(unsigned core_count);
void capture_destroy(struct capture *capture);

static inline size_t capture_memory_size(unsigned core_count)
{
    return sizeof(struct capture) + core_count * CAPTURE_RING_SIZE;
}

static inline bool capture_is_on(const struct capture *capture)
{
    return UNLIKELY(atomic_load_explicit(&capture->is_on, memory_order_relaxed));
}

// Copies frames before the port may free them. A commit must follow, which keeps the first `count`.
void capture_stage(struct capture *capture, unsigned core, struct rte_mbuf *const *frames,
                   unsigned count);
void capture_commit(struct capture *capture, unsigned core, unsigned count);

// Discards any earlier capture, unless it refuses `program`, an array of struct bpf_insn.
bool capture_start(struct capture *capture, struct bytes program, uint32_t snap_length,
                   uint64_t deadline_ns, struct failure *failure);
// Moves whole records to `to`, oldest first, and returns their size.
size_t capture_read(struct capture *capture, char *to, size_t room);
uint64_t capture_dropped(const struct capture *capture);
// On return, no core adds a record.
void capture_stop(struct capture *capture);
// Stops, and forgets the frames, which are users' data.
void capture_clear(struct capture *capture);
