#include "net/packet.h"

uint64_t frame_range_sum(struct frame_range range)
{
    uint64_t sum = 0;
    for (size_t at = 0; range.length > 0;) {
        struct bytes piece = frame_range_next(&range);
        sum += checksum_at(checksum_sum(piece.data, piece.length), at);
        at += piece.length;
    }
    return sum;
}

void frame_range_copy(struct frame_range range, char *to)
{
    while (range.length > 0) {
        struct bytes piece = frame_range_next(&range);
        to = mempcpy(to, piece.data, piece.length);
    }
}
