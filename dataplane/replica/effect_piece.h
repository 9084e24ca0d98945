// Writes a value, or a part of one, as a step of KIND_PIECE in the store's `pieces`.
#pragma once

#include "replica/effect_state.h"

#define PIECE_SIZE ((size_t)16 << 10)

// Elements, or bytes of a string.
size_t value_size(const struct key *key);

// What to send next of a value: from `first` on, in `bytes` or so.
struct piece {
    size_t first;
    size_t count;
    size_t bytes;
};

// Takes at least one element if there is any, and no more once it has `limit` bytes.
struct piece piece_measure(const struct key *key, size_t first, size_t limit);
// Writes the start of a step. The elements may then be any of the key's.
void piece_open(struct effect_writer *writer, unsigned slot, const struct key *key, unsigned flags);
void piece_write(struct effect_writer *writer, const struct key *key, struct piece piece);

// The piece that is just one element of a collection. Its count is 0 if the name is not there.
struct piece piece_of_name(const struct key *key, struct bytes name);
