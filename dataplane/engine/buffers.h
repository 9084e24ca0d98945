// Shares a core's buffer pages among its clients. While they are crowded, one large transfer goes
// on at a time, so that each can finish; small ones never wait for that.
#pragma once

#include "engine/core.h"

// Whether a client may take `bytes` more now. May make it the favoured one.
bool buffers_allow(struct core *core, struct client *client, size_t bytes);
// These may take the core's store, which the caller releases.
bool buffers_fill(struct core *core, size_t bytes);
bool buffers_append(struct core *core, struct byte_queue *queue, struct bytes bytes);
// Whether input that has come to `length` has room for its next burst.
bool buffers_can_grow(struct core *core, size_t length);

size_t client_buffered_bytes(const struct client *client);
// The client, outside the round, that holds the most buffers; NULL if none holds any.
struct client *buffers_largest_holder(struct core *core);
// One tenant's clients may not crowd the buffers, beyond what the largest of them holds. Returns
// that one if they do, and otherwise NULL.
struct client *buffers_over_share(struct core *core);
