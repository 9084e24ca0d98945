// Random write commands over a few keys of each type, which mostly succeed.
#pragma once

#include "commands/table.h"

#define REQUEST_MAX_ARGUMENTS 1100
#define GENERATED_TAGS 3
#define GENERATED_KEYS_PER_TYPE 3
// The letters that stand for the types in keys' names, in the order of enum value_type.
#define GENERATED_TYPES "slhezb"

struct made_request {
    size_t argc;
    size_t length;
    struct bytes argv[REQUEST_MAX_ARGUMENTS];
    char text[1 << 20];
};

struct write_generator {
    uint64_t random;
    int64_t now_ms;
    unsigned tag;           // of the keys of the next request
    struct bytes favourite; // if set, the next request is for this key's type, and likely this key
    char favourite_type;
};

// Makes a request from words, where those with a `%` stand for random ones: see write_generator.c.
void request_make(struct made_request *request, struct write_generator *generator,
                  const char *pattern);
// In a transaction, all keys are in one slot.
void request_make_random(struct made_request *request, struct write_generator *generator,
                         bool in_transaction);
bool generator_covers(const char *command_name);
