// What the dataplane and shrikectl share of packet capture.
#pragma once

#include <stdint.h>

#define CAPTURE_MAX_INSTRUCTIONS 4096
// Above the largest frame of any port.
#define CAPTURE_MAX_SNAP_LENGTH 16384
// A capture ends if it is not read for this long.
#define CAPTURE_LEASE_SECONDS 3

// Followed by `kept` bytes of the frame, and at once by the next record.
struct capture_record {
    uint64_t time_ns; // Unix time, once it leaves the dataplane
    uint32_t kept;
    uint32_t length;
};
