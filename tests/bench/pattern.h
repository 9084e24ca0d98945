// A request template, compiled to finished RESP with blanks of fixed width:
//
//   90% LPUSHX timeline:<key> <id> => :801.. ; LTRIM timeline:<key> 0 799
//
// Sending one is a copy and a few patches. docs/benchmarking.md describes the language.
#pragma once

#include "base/failure.h"
#include "resp/reply_reader.h"

#define PATTERN_MAX_COMMANDS 8
#define PATTERN_MAX_LENGTH (64 << 20)

#define NUMBER_WIDTH 8 // of a key's or an item's number
#define NUMBER_LIMIT 100000000
#define ID_WIDTH 19
#define RECORD_WIDTH 20

enum blank_kind {
    BLANK_KEY,
    BLANK_OTHER,
    BLANK_ITEM,
    BLANK_ID,
    BLANK_RECORD,
    BLANK_TIME,
    BLANK_NOW,
    BLANK_SAMPLE,
};

struct blank {
    enum blank_kind kind;
    uint32_t at;
    uint32_t repetition; // which turn of a <repeat> or <each> it is in
};

struct expectation {
    char type; // 0 for anything but an error, and '?' for anything at all
    bool starts_with_key;
    int64_t least;
    int64_t most;
    struct bytes source; // the command as written, for messages
};

struct pattern {
    const char *source;
    unsigned weight;
    char *text;
    size_t length;
    struct blank *blanks;
    size_t blank_count;
    unsigned command_count;
    uint32_t key_count;  // how many keys one request names
    uint32_t item_count; // how many items its <each> holds; 0 if it has none
    bool uses_clock;
    struct expectation expected[PATTERN_MAX_COMMANDS];
};

// <each> repeats `item_count` times, and is refused if that is 0. `source` must outlive the result,
// which needs pattern_free even after a failure.
bool pattern_compile(struct pattern *pattern, const char *source, uint32_t item_count,
                     struct failure *failure);
void pattern_free(struct pattern *pattern);

bool expectation_is_met(const struct expectation *expected, const struct reply_summary *reply,
                        uint32_t key);
