// How much may be in flight, and how long to wait for it: CUBIC (RFC 9438) and the round-trip
// estimator of RFC 6298. Windows are in bytes.
#pragma once

#include <stdbool.h>
#include <sys/param.h>

#include "net/timer_wheel.h"

// RFC 6298 asks for a second. This is Linux's figure, just above the longest delayed ACK.
#define RTO_MARGIN_US (200 * US_PER_MS)
#define RTO_INITIAL_US US_PER_SECOND
#define RTO_MAX_US (60 * US_PER_SECOND)

struct round_trip {
    uint32_t smoothed_x8; // microseconds; 0 before the first sample
    uint32_t variation_x4;
};

struct congestion {
    uint32_t window;
    uint32_t threshold;
    uint32_t window_before_cut;
    uint32_t threshold_before_cut;
    // The curve since the last cut.
    float plateau;
    float seconds_to_plateau;
    float seconds;
    float reno_window;
    float owed;           // growth of less than a byte
    uint32_t grown_at_us; // the low bits
};

void congestion_init(struct congestion *congestion, uint32_t mss);
// For bytes that arrived while the window was what held the sender back.
void congestion_grow(struct congestion *congestion, uint32_t bytes, uint32_t mss, uint32_t rtt_us,
                     uint64_t now_us);
void congestion_cut(struct congestion *congestion, uint32_t mss);
void congestion_undo_cut(struct congestion *congestion);

static inline uint32_t round_trip_us(const struct round_trip *round_trip)
{
    return round_trip->smoothed_x8 / 8;
}

static inline void round_trip_sample(struct round_trip *round_trip, uint32_t rtt_us)
{
    rtt_us = MIN(rtt_us, RTO_MAX_US);
    if (round_trip->smoothed_x8 == 0) {
        *round_trip = (struct round_trip){rtt_us * 8, rtt_us * 2};
        return;
    }
    int32_t error = (int32_t)(rtt_us - round_trip_us(round_trip));
    round_trip->smoothed_x8 += error;
    round_trip->variation_x4 += (error < 0 ? -error : error) - round_trip->variation_x4 / 4;
}

static inline uint64_t round_trip_timeout_us(const struct round_trip *round_trip, unsigned backoffs)
{
    uint64_t timeout_us =
        round_trip->smoothed_x8 == 0
            ? RTO_INITIAL_US
            : round_trip_us(round_trip) + MAX(round_trip->variation_x4, RTO_MARGIN_US);
    return MIN(timeout_us << backoffs, RTO_MAX_US);
}
