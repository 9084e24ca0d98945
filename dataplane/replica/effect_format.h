// The bytes of a payload. Nodes of different releases exchange them, so kinds are only ever added.
//
//   payload: the tenant's name as text, its generation unless that is empty, and then steps
//   step:    kind (1), key as text, and what the kind says below
//   number:  7 bits in each byte, lowest first; the top bit says that more follow
//   text:    its length as a number, and its bytes
//   element: 0 and an integer (8), or else the length + 1 as a number, and the bytes
//   expiry:  Unix milliseconds + 1 as a number; 0 for none
//
// A step that builds on its key does nothing if the reader lacks that key.
#pragma once

#include "base/varint.h"

enum step_kind {
    KIND_REMOVE = 1,
    KIND_STRING, // expiry, text
    // time, the number of arguments, twice the key's place among them, and for each other one twice
    // its length and its bytes. A doubled number gains 1 for a key that the primary had. Other keys
    // are removed first. If one that it had is missing, the step's key is removed instead.
    KIND_COMMAND,
    KIND_PUSH,   // push_flag (1), the most elements to keep or 0, element
    KIND_KEEP,   // first, count: of a list
    KIND_CUT,    // first, count: of a BTree or a sorted set
    KIND_EXPIRY, // expiry
    KIND_FLUSH,  // of the tenant's keys in the slot; its key is empty
    // piece_flag (1), value_type (1), if last the expiry and the final size, and to the end of the
    // payload: a string's offset and bytes, a list's elements, a set's names as texts, names with a
    // score (8) each, or names with values as texts.
    KIND_PIECE,
    KIND_RENAME, // text: the new name of an unfinished key
};

// With a kind: the step is for a key that is still arriving in pieces. Other steps miss that key,
// and replace it only by making the key anew.
#define KIND_UNFINISHED 0x80

enum push_flag {
    PUSH_RIGHT = 1 << 0,
    PUSH_CREATES = 1 << 1,
};

enum piece_flag {
    PIECE_FIRST = 1 << 0,
    PIECE_LAST = 1 << 1,
};
