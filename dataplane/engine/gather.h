// Fills a round with parsed and routed requests.
#pragma once

#include "engine/core.h"

// A round ends at this many arguments, since each may be a write to a tree.
#define ROUND_ENOUGH_ARGUMENTS 1024
#define TURN_MIN_SPACE (ROUND_SPACE_SIZE - ROUND_ENOUGH_ARGUMENTS * sizeof(struct bytes))
// It takes no more turns once it has fewer free requests than this.
#define TURN_MIN_REQUESTS 64

static inline bool round_has_space(const struct round *round)
{
    return request_space_left(&round->space) >= TURN_MIN_SPACE;
}

static inline bool round_has_room(const struct round *round)
{
    return round->request_count + TURN_MIN_REQUESTS <= ROUND_MAX_REQUESTS &&
           round->turn_count < ROUND_MAX_REQUESTS && round_has_space(round);
}

static inline struct turn *round_add_turn(struct round *round, struct client *client)
{
    struct turn *turn = &round->turns[round->turn_count++];
    *turn = (struct turn){.client = client, .first = round->request_count};
    return turn;
}

// Adds a trusted client's requests to the last turn, until the round has `limit`, or one is not
// usual (see request_parse_usual) or may change the user. Returns how much of `input` they take.
size_t gather_usual(struct core *core, struct turn *turn, struct bytes input, unsigned limit);
// These add a request to the last turn.
struct request *gather_parsed(struct core *core, struct turn *turn,
                              const struct parsed_request *parsed);
void gather_error(struct core *core, struct turn *turn, enum request_kind kind, const char *format,
                  ...) PRINTF_LIKE(4);

// For a client outside the round, when buffers have run out: if most of what it holds is one
// request, drops that, and its next turn answers OOM. False if only a reset can free its buffers.
bool gather_shed(struct client *client);

// Gives a ready client a turn, which may have no requests.
void gather_client(struct core *core, struct client *client);
