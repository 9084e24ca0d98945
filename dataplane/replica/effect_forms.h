// The steps for each form of write, once it has run.
#pragma once

#include "replica/effect_state.h"

// A key of the write, and what it was before.
struct written_key {
    struct key key;
    bool existed;
    size_t old_size; // set only where the form needs it
};

struct write {
    struct call *call;
    struct effect_store *own;
    enum effect_form form;
    unsigned slot;
    struct written_key first;
    struct written_key second; // of a move, a copy or a rename
    bool had_unfinished;       // the copy was sending a key in pieces
    size_t matches;            // from follow_count_matches
};

// Finds a key again, after anything may have happened to it. False if it is missing.
static inline bool key_refind(struct key *key)
{
    if (LIKELY(key->entry != NULL && key->guess.version == key->keyspace->index.version))
        return true;
    key_find(key, KEY_PEEK);
    key->guess = (struct guess){key->entry, key->keyspace->index.version};
    return key->entry != NULL;
}

// The reply is a number or OK.
static inline bool call_replied_zero(const struct call *call)
{
    return memcmp(call->reply.at - 4, ":0\r\n", 4) == 0;
}

// Notes what the steps will need and the command is about to change. The keys have been found.
void write_look_before(struct write *write);
// For a write that succeeded. Keys that are now missing are left to the caller. It may evict.
void write_steps(struct write *write);
// The same for one key of a write of FORM_REPLACE, which has been found. A string of over
// `longest` bytes is none that the write has made, and is left out.
void write_string(struct effect_store *own, unsigned slot, struct key *key, size_t longest);
