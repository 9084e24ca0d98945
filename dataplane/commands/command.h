// A row of the command table. Dispatch, routing, COMMAND and the docs all come from these.
#pragma once

#include "base/bytes.h"
#include "base/compiler.h"
#include "store/prefetch.h"

enum command_flag {
    COMMAND_WRITE = 1 << 0,
    COMMAND_GROWS = 1 << 1,      // may add data, so a full store that may not evict refuses it
    COMMAND_FAST = 1 << 2,       // quick whenever its request is short, so it is not timed
    COMMAND_NO_AUTH = 1 << 3,    // allowed before AUTH
    COMMAND_ALL_STORES = 1 << 4, // holds every core's store
    // Uses the session, so it runs on that core, holding its store and those of the transaction.
    COMMAND_SESSION = 1 << 5,
    COMMAND_UNQUEUED = 1 << 6,  // runs at once inside MULTI
    COMMAND_EXEC = 1 << 7,      // runs the queued commands
    COMMAND_SECRET = 1 << 8,    // its arguments are never recorded
    COMMAND_NOT_REDIS = 1 << 9, // from Twitter's fork, or Shrike's own
    // Its keys are its last arguments, each is served by itself, and it replies with a count. So
    // the engine may run it as several calls, in turns and on several cores.
    COMMAND_DIVISIBLE = 1 << 10,
    COMMAND_RETURNS_DATA = 1 << 11, // a write whose reply may be long, so it uses call_reply_fits
    COMMAND_GET_OPTION = 1 << 12,   // the same, but only with a GET after its third argument
    COMMAND_KEYSPACE = 1 << 13,     // acts on all keys
    COMMAND_BY_KEY = 1 << 14,       // a write whose effect on each key depends on no other key
    // It may add far more than its request holds, and reserves about as much as it adds.
    COMMAND_AMPLIFIES = 1 << 16,
    COMMAND_OPERATOR = 1 << 17, // acts on the whole node, so only the default user may run it
};

// With enum reach: the end of the list that the sign of the first index names.
#define REACH_BY_INDEX (1 << 7)
// With enum reach: the argument that names a field or member, if the request has one.
#define REACH_FIELD (1 << 8) // the one after the key
#define REACH_BOUND (1 << 9) // the third after the key
#define REACH_LAST (1 << 10) // the last, if there are three or more

// Keys are at first, first + step, ... last; a negative `last` counts from the end. With
// `count_at`, that argument also gives a number of keys, which follow it.
struct key_spec {
    uint8_t first;
    int16_t last;
    uint8_t step;
    uint8_t count_at;
};

// clang-format off
#define NO_KEYS {0, 0, 0, 0}
#define ONE_KEY {1, 1, 1, 0}
#define TWO_KEYS {1, 2, 1, 0}
#define ALL_KEYS {1, -1, 1, 0}
// clang-format on

struct call;
struct command_family;

struct command {
    const char *name; // in lower case; "client|id" for a subcommand
    void (*run)(struct call *call);
    int arity; // counts the name; a negative one is a minimum
    unsigned flags;
    struct key_spec keys;
    unsigned reach;
    const char *syntax; // the arguments, as the docs show them
    const char *summary;
    const struct command_family *subcommands; // `run`, if set, serves the bare name
};

struct command_family {
    const char *title;
    const char *group; // Redis's name for the family, in COMMAND DOCS
    const struct command *commands;
    size_t count;
};

#define COMMAND_FAMILY(title, group, rows) \
    {                                      \
        title, group, rows, COUNT_OF(rows) \
    }

static inline bool command_takes(const struct command *command, size_t argc)
{
    return command->arity > 0 ? argc == (size_t)command->arity : argc >= (size_t)-command->arity;
}

static inline bool command_has_one_key(const struct command *command)
{
    return command->keys.first > 0 && command->keys.last == command->keys.first &&
           command->keys.count_at == 0;
}

// Whether the reply may be of any length.
static inline bool command_returns_data(const struct command *command, const struct bytes *argv,
                                        size_t argc)
{
    for (size_t i = 3; command->flags & COMMAND_GET_OPTION && i < argc; i++) {
        if (bytes_are_word(argv[i], "get"))
            return true;
    }
    return command->flags & COMMAND_RETURNS_DATA || !(command->flags & COMMAND_WRITE);
}

// Where the keys of one request are. A bad count gives none, and the command itself complains.
struct key_layout {
    uint32_t count;
    uint32_t fixed_count;
    struct key_spec spec;
};

// The command takes `argc` arguments.
struct key_layout command_keys(const struct command *command, const struct bytes *argv,
                               size_t argc);

static inline size_t key_layout_position(const struct key_layout *layout, size_t index)
{
    return index < layout->fixed_count ? layout->spec.first + index * layout->spec.step
                                       : layout->spec.count_at + 1 + index - layout->fixed_count;
}
