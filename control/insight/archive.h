// An hour of summaries. Older ones are merged into longer periods, so there are about 60 at most.
#pragma once

#include "control/insight/digest.h"

#define ARCHIVE_SECONDS 3600
#define ARCHIVE_CAPACITY 96

struct period {
    int64_t from; // Unix seconds
    int64_t to;
    struct summary summary;
};

// Starts zeroed.
struct archive {
    struct period periods[ARCHIVE_CAPACITY]; // oldest first
    size_t count;
};

// Keeps what is heavy in the digest, without its gauges.
void archive_add(struct archive *archive, int64_t from, int64_t to, struct digest *digest);
// Absorbs each period that ends after `from`. Returns when the first began, if that was earlier.
int64_t archive_read(const struct archive *archive, int64_t from, struct digest *digest,
                     const struct intake *intake);
size_t archive_bytes(const struct archive *archive);
void archive_clear(struct archive *archive);
