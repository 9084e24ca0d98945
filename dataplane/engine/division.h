// Cuts a COMMAND_DIVISIBLE request into parts, each for one store and of bounded length. The parts
// take its place in the client's input, so they run on several cores, and between other clients'
// requests, like any pipeline. Their counts add up to the one reply.
#pragma once

#include "engine/core.h"

bool division_is_due(const struct core *core, const struct client *client,
                     const struct request *request);
// The request is the first in the client's input. False, with no change, if buffers are short.
bool division_start(struct core *core, struct client *client, const struct request *request);
// Takes back the reply that a part has just put in `out`, and after the last part writes the total.
void division_collect(struct client *client, struct byte_queue *out, struct byte_mark start);
