// What clients did to each list and saw of it, checked as it comes.
//
// A list is made with a unique first ID, its head, and only ever appended to. If it is lost and
// made again it has another head, so each read shows which life of the list it saw, and all of that
// life.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LIST_COUNT 40
#define MOST_IDS (1 << 20)

enum outcome {
    OUTCOME_UNKNOWN,
    OUTCOME_DONE,
    OUTCOME_NO_LIST, // it found the list missing; or present, if it was to make it
    OUTCOME_NOT_RUN,
};

// The write of one ID, which is its number.
struct write {
    uint8_t list;
    uint8_t outcome;
    bool is_head;
    bool was_seen;
    uint32_t position; // where a reply said it is, or where it was seen; 0 if neither
    uint32_t previous; // the list's write before this one
    uint32_t head;     // of the life that it was seen in
    uint32_t partner;  // in its transaction, the ID that must come just before it
    uint32_t follows;  // an ID that its connection sent earlier to the same list
    uint64_t sent_ns;
    uint64_t answered_ns;
    uint64_t seen_ns;   // when the first reply that showed it came
    uint64_t missed_ns; // of a head: when a read first found its list gone
    uint32_t next;      // the ID that was seen after it
};

struct list_history {
    uint32_t last_write;
    uint32_t last_head; // of the life that was last discovered
};

struct history {
    bool may_lose;      // lists may go missing
    bool may_come_back; // and be seen again, if no write has found them missing
    uint32_t write_count;
    size_t read_count;
    size_t life_count;
    struct list_history lists[LIST_COUNT];
    struct write writes[MOST_IDS];
};

// Returns the new ID.
uint32_t history_send(struct history *history, unsigned list, bool is_head);
// `position` counts from 0 at the head, and is 0 if the reply does not tell it.
void history_answer(struct history *history, uint32_t id, enum outcome outcome, uint32_t position);
// A read of the whole list, which has just been answered. Ends the run if it breaks a promise.
void history_read(struct history *history, unsigned list, uint64_t sent_ns, const uint32_t *ids,
                  size_t count);
