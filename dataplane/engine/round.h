// One round: see core.h.
#pragma once

#include "engine/core.h"

static inline bool round_is_due(const struct core *core)
{
    return !TAILQ_EMPTY(&core->ready) || core->datagrams_gathered < core->datagram_count;
}

// Serves as many datagrams and ready clients as fit. Holds no store afterwards.
void round_run(struct core *core);
// For a role's `run`: runs one of the round's requests on this box.
enum step round_run_request(struct core *core, struct client *client, unsigned index);
