#include "control/insight/archive.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/compiler.h"

#define KEPT_KEYS 1024

// Periods within one stretch of `width` seconds become one, once it ended `age` seconds ago.
static const struct {
    int64_t age;
    int64_t width;
} tiers[] = {{5, 5}, {60, 30}, {300, 300}};

static struct summary encode(struct digest *digest)
{
    return digest_encode(digest, 1U << SUMMARY_GAUGES, KEPT_KEYS, BYTES(""));
}

static void remove_periods(struct archive *archive, size_t first, size_t count)
{
    struct period *periods = archive->periods;
    for (size_t i = first; i < first + count; i++)
        free(periods[i].summary.data);
    archive->count -= count;
    memmove(periods + first, periods + first + count, (archive->count - first) * sizeof(*periods));
}

static void merge_periods(struct archive *archive, size_t first, size_t count)
{
    struct period *periods = archive->periods + first;
    struct digest digest = {0};
    for (size_t i = 0; i < count; i++)
        digest_absorb(&digest, summary_bytes(periods[i].summary), &(struct intake){0});
    struct period merged = {periods[0].from, periods[count - 1].to, encode(&digest)};
    digest_clear(&digest);
    free(periods[0].summary.data);
    periods[0] = merged;
    remove_periods(archive, first + 1, count - 1);
}

static void merge_tier(struct archive *archive, int64_t before, int64_t width)
{
    for (size_t first = 0; first < archive->count; first++) {
        int64_t end = roundup(archive->periods[first].to, width);
        if (end > before)
            return;
        size_t count = 1;
        while (first + count < archive->count && archive->periods[first + count].to <= end)
            count++;
        if (count > 1)
            merge_periods(archive, first, count);
    }
}

void archive_add(struct archive *archive, int64_t from, int64_t to, struct digest *digest)
{
    // Only a clock that was set back leaves periods in the future.
    while (archive->count > 0 && archive->periods[archive->count - 1].to > to)
        remove_periods(archive, archive->count - 1, 1);
    while (archive->count > 0 && archive->periods[0].to <= to - ARCHIVE_SECONDS)
        remove_periods(archive, 0, 1);
    if (archive->count == ARCHIVE_CAPACITY)
        merge_periods(archive, 0, 2);
    archive->periods[archive->count++] = (struct period){from, to, encode(digest)};
    for (size_t i = 0; i < COUNT_OF(tiers); i++)
        merge_tier(archive, to - tiers[i].age, tiers[i].width);
}

int64_t archive_read(const struct archive *archive, int64_t from, struct digest *digest,
                     const struct intake *intake)
{
    int64_t start = from;
    for (size_t i = 0; i < archive->count; i++) {
        const struct period *period = &archive->periods[i];
        if (period->to > from) {
            start = MIN(start, period->from);
            digest_absorb(digest, summary_bytes(period->summary), intake);
        }
    }
    return start;
}

size_t archive_bytes(const struct archive *archive)
{
    size_t bytes = 0;
    for (size_t i = 0; i < archive->count; i++)
        bytes += archive->periods[i].summary.length;
    return bytes;
}

void archive_clear(struct archive *archive)
{
    remove_periods(archive, 0, archive->count);
}
