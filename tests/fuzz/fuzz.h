// What a fuzz target defines, and what it may use. Each program has one target.
#pragma once

#include <sys/param.h>

#include "base/bytes.h"
#include "base/compiler.h"

// Once. It offers its first inputs to fuzz_seed.
void target_start(void);
void target_run(struct bytes input);

void fuzz_seed(struct bytes input);

// These take from the front of an input. What it lacks reads as zero, or is left off.
static inline struct bytes input_bytes(struct bytes *input, size_t count)
{
    struct bytes taken = {input->data, MIN(count, input->length)};
    *input = bytes_after(*input, taken.length);
    return taken;
}

static inline void input_fill(struct bytes *input, void *to, size_t size)
{
    struct bytes taken = input_bytes(input, size);
    memcpy(memset(to, 0, size), taken.data, taken.length);
}

static inline uint8_t input_byte(struct bytes *input)
{
    uint8_t byte;
    input_fill(input, &byte, sizeof(byte));
    return byte;
}

// A length of two bytes, and that many more.
static inline struct bytes input_field(struct bytes *input)
{
    uint16_t length;
    input_fill(input, &length, sizeof(length));
    return input_bytes(input, length);
}

// A copy of exactly that size, so that ASan sees a read past it. The caller frees the data.
struct bytes bytes_isolate(struct bytes bytes);

// An input that is being put together. Starts zeroed.
struct seed {
    size_t length;
    char data[1 << 16];
};

void seed_add(struct seed *seed, const void *data, size_t length);
void seed_add_byte(struct seed *seed, uint8_t byte);
void seed_add_field(struct seed *seed, struct bytes field);
// Passes it to fuzz_seed, and empties it.
void seed_finish(struct seed *seed);
