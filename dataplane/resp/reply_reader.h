// Finds where each RESP2 or RESP3 value ends in a stream that may be split at any byte, and says
// what kind it was. It keeps no more than a value's first bytes, so a value may be of any size.
#pragma once

#include "base/bytes.h"

#define REPLY_TEXT_KEPT 128

struct reply_summary {
    char type; // the value's first byte
    // An integer's value, a string's length or an aggregate's count. -1 for any null, else 0.
    int64_t number;
    // A scalar's text; of one that was split, at most the first REPLY_TEXT_KEPT bytes. Empty for
    // an aggregate. Good until the next call, and no longer than the input.
    struct bytes text;
};

// Starts as all zeroes.
struct reply_reader {
    struct reply_summary summary;
    uint64_t values_left; // of the current reply, those whose header has not been read
    uint64_t body_left;   // of the current string, with its CRLF
    uint32_t kept_length;
    char kept[REPLY_TEXT_KEPT];
};

enum reply_status {
    REPLY_COMPLETE,   // `summary` describes it
    REPLY_INCOMPLETE, // all of the input was used
    REPLY_MALFORMED,  // the stream cannot be read any further
};

// Reads to the end of one reply at most, and leaves the rest in `input`.
enum reply_status reply_read(struct reply_reader *reader, struct bytes *input);

static inline bool reply_is_error(const struct reply_summary *summary)
{
    return summary->type == '-' || summary->type == '!';
}
