// What a primary and a follower say on their connection. It is a protocol between releases.
//
//   primary:  HELLO, then DATA and PING      DATA carries the log, cut anywhere
//   follower: ACK, STATUS, DOUBT, UNKNOWN, TAIL
//
// The log is a run of records, each for one slot. Numbers are little-endian.
#pragma once

#include "api/slot.h"
#include "base/byte_queue.h"

#define FRAME_VERSION 1
#define FRAME_MAX_LENGTH ((size_t)64 << 10)

enum frame_type {
    FRAME_HELLO = 1, // struct hello
    FRAME_DATA,      // the next bytes of the log
    FRAME_PING,      // struct ping, and a uint16_t for each slot that it asks about
    FRAME_ACK,       // a uint64_t: so much of the log has been applied
    FRAME_STATUS,    // struct status, and a uint16_t for each slot: see verdict_entry
    FRAME_DOUBT,     // a record was refused, so only a STATUS can acknowledge more
    FRAME_UNKNOWN,   // the follower cannot resume this log
    FRAME_TAIL,      // one RECORD_TAIL, which the primary lacks
};

struct frame_header {
    uint32_t type;
    uint32_t length; // of what follows
    uint32_t check;  // CRC-32C of all the rest: TCP's sum is too weak to trust with an epoch
};

struct hello {
    uint32_t version;
    uint32_t store;  // the primary's, each of which has its own log
    uint64_t log;    // rises when the primary starts that log afresh
    uint64_t offset; // in the log, of the first DATA
};

struct ping {
    uint64_t asked_ns; // by the primary's clock
};

struct status {
    uint64_t asked_ns;
    uint64_t applied;     // as in an ACK; the verdicts take in at least that much
    uint64_t max_request; // the follower's
};

// The last two grant a lease.
enum slot_verdict {
    VERDICT_LOST, // it does not follow this log for the slot
    VERDICT_BUSY, // it is still the primary, and has been asked to yield
    VERDICT_DIFFERS,
    VERDICT_LEVEL,
};

static inline uint16_t verdict_entry(unsigned slot, enum slot_verdict verdict)
{
    return verdict * SLOT_COUNT + slot;
}

enum record_type {
    RECORD_WRITE = 1,  // an effect, which takes the slot to `position`
    RECORD_COPY,       // an effect that is part of a copy
    RECORD_CLAIM,      // these three hold a struct claim
    RECORD_COPY_BEGIN, // the follower drops its keys
    RECORD_COPY_END,   // it has the primary's version
    RECORD_TAIL,       // struct tail_link and an effect: a write of an earlier primary's
};

struct record_header {
    uint32_t length; // of what follows
    uint16_t slot;
    uint16_t type;
    uint64_t position;
};

// The write took the slot from (previous_reign, position - 1) to (reign, position).
struct tail_link {
    uint64_t previous_reign;
    uint64_t reign;
};

#define TAIL_MAX_EFFECT (FRAME_MAX_LENGTH - sizeof(struct record_header) - sizeof(struct tail_link))

enum claim_kind {
    CLAIM_DATA = 1, // be my learner
    CLAIM_WITNESS,
    CLAIM_YIELD,   // finish your writes, and stop being primary
    CLAIM_REPLICA, // be my replica, and give me any writes that I lack
};

struct claim {
    uint64_t lineage;
    uint64_t epoch; // of the slot's plan
    uint64_t birth;
    uint64_t reign;      // the epoch in which the sender became primary
    uint64_t last_reign; // with the header's position: the version of the sender's keys
    uint64_t kind;
};

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(struct record_header) == 16 &&
                   sizeof(struct hello) == 24,
               "these are sent as they lie in memory");

// Starts zeroed.
struct frame_reader {
    struct frame_header header;
    size_t taken; // of this frame, with its header
    uint32_t check;
};

enum frame_status {
    FRAME_INCOMPLETE, // the input is used up; `piece` may hold more of the frame
    FRAME_WHOLE,      // `piece` is the last of it
    FRAME_MALFORMED,
};

// Takes from `input` up to the end of one frame. The header is valid once a piece is not empty, or
// the frame is whole, and its length suits its type. Pieces must not be used until it is whole.
enum frame_status frame_read(struct frame_reader *reader, struct bytes *input, struct bytes *piece);
// Appends a whole frame, or nothing if the pool runs out.
bool frame_write(struct byte_queue *out, enum frame_type type, struct bytes payload);
// The same, for the next `length` bytes of a queue.
bool frame_write_from(struct byte_queue *out, enum frame_type type, struct byte_cursor *from,
                      size_t length);

// Whether a record that starts so can be understood.
bool record_is_sound(const struct record_header *header);
