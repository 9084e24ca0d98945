// The arguments and the reply that SCAN shares with HSCAN, SSCAN and ZSCAN.
#pragma once

#include "commands/call.h"
#include "commands/glob.h"

// Room for any key with every byte escaped. A match costs up to this much for each byte of a name.
#define SCAN_MAX_PATTERN 32768

struct scan_options {
    struct bytes pattern;
    struct bytes type; // `data` is NULL without TYPE
    size_t count;
};

// These reply with the error if they return false. Redis reads the cursor, then finds the key if
// there is one, then reads the options. Only a command without a key may have TYPE.
bool call_scan_cursor(struct call *call, size_t position, uint64_t *cursor);
bool call_scan_options(struct call *call, size_t first, struct scan_options *options);
bool call_check_pattern(struct call *call, struct bytes pattern);

static inline bool scan_matches_all(const struct scan_options *options)
{
    return bytes_equal(options->pattern, BYTES("*"));
}

static inline bool scan_matches(const struct scan_options *options, struct bytes name)
{
    return scan_matches_all(options) || glob_match(options->pattern, name);
}

// A cursor of SCAN is the top bits of a place in the order of hashes. So it means the same to every
// store, and survives clients that hold numbers as doubles.
#define SCAN_CURSOR_SHIFT 16

// Whether a page that ends with this cursor covers the key.
static inline bool scan_is_before(const struct server *server, struct bytes key, uint64_t cursor)
{
    return cursor == 0 || index_hash(server->seed, key) >> SCAN_CURSOR_SHIFT < cursor;
}

// Starts the reply. The array of what was found follows.
void reply_scan_cursor(struct reply *reply, uint64_t cursor);
