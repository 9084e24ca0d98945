// RESP over UDP. A datagram is an 8-byte ID and whole commands, and is served as a connection that
// lives just that long. Its reply is the same ID, then the commands' replies.
#pragma once

#include "engine/core.h"

// Sets the core's handler for datagrams.
void datagrams_init(struct core *core);
// Gives the next received datagram a turn.
void datagram_gather(struct core *core);
// Sends the replies that the turn has put in the datagram client's stream, if they are `whole`.
void datagram_answer(struct core *core, const struct turn *turn, bool whole);
