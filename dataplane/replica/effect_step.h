// Reads payloads: see effect_format.h. Nothing is read past the end, and a step that has been read
// is within every limit that the store relies on.
#pragma once

#include "commands/call.h"
#include "replica/effect_format.h"
#include "store/block.h"

// After a fault, it has no more bytes, and gives zeros.
struct step_reader {
    struct bytes rest;
    bool has_failed;
};

struct effect_step {
    enum step_kind kind;
    bool is_for_unfinished;
    struct bytes key;
    unsigned flags;
    int64_t expiry;
    struct bytes text;        // a string, a piece of one, a new name, or else what `body` says
    struct index_range range; // of a piece: its offset in a string, and how many elements it has
    union {
        struct {
            uint32_t max_length;
            struct element element;
        } push;
        struct {
            int64_t now_ms;
            size_t argc;
            size_t key_position;
            bool key_existed;
        } command; // `text` is the other arguments
        struct {
            enum value_type type;
            size_t final_size;
        } piece; // `text` is the elements
    } body;
};

// One element of a collection in a piece.
struct named_element {
    struct bytes name;
    struct bytes value;
    double score;
};

struct step_tenant {
    struct bytes name; // empty for `default`
    uint64_t generation;
};

// These two return false if the bytes are malformed.
bool step_read_tenant(struct step_reader *reader, struct step_tenant *tenant);
bool step_read(struct step_reader *reader, struct effect_step *step);
// Only the kind, the key and the flags.
bool step_peek(struct step_reader *reader, struct effect_step *step);

// For the `text` of a step that has been read.
struct bytes step_read_argument(struct step_reader *reader, bool *is_existing_key);
void step_read_element(struct step_reader *reader, struct element *element);
struct named_element step_read_named(struct step_reader *reader, enum value_type type);
