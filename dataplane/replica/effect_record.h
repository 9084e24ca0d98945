// Turns what a primary does into payloads.
#pragma once

#include "replica/effect_state.h"

// The journal's functions.
void record_run(struct call *call);
void record_fanned_out(struct call *call, const struct key *key, const struct fanout *fanout);
void record_open_group(struct call *call);
void record_close_group(struct call *call);
bool record_flush(struct call *call);

// A key is being evicted, or has expired.
void record_drop(struct effect_store *own, const struct key *key);
