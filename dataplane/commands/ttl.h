// Times to live, as arguments.
#pragma once

#include "commands/call.h"

enum ttl_form {
    TTL_SECONDS,
    TTL_MILLISECONDS,
    TTL_UNIX_SECONDS,
    TTL_UNIX_MILLISECONDS,
};

static inline int64_t ttl_unit_ms(enum ttl_form form)
{
    return form == TTL_SECONDS || form == TTL_UNIX_SECONDS ? 1000 : 1;
}

static inline int64_t ttl_origin_ms(const struct call *call, enum ttl_form form)
{
    return form == TTL_SECONDS || form == TTL_MILLISECONDS ? call->now_ms : 0;
}

// Each reads an argument as an expiry in Unix milliseconds, or replies with an error.
// As SET does: the number is positive.
bool call_ttl(struct call *call, size_t position, enum ttl_form form, int64_t *expiry);
// As Twitter's commands do: it may also be -1, which gives NO_EXPIRY.
bool call_optional_ttl(struct call *call, size_t position, enum ttl_form form, int64_t *expiry);
// As EXPIRE does: it may have any sign.
bool call_signed_ttl(struct call *call, size_t position, enum ttl_form form, int64_t *expiry);

// What to reserve to give an existing key an expiry, or to take it away.
static inline size_t expiry_room(const struct key *key)
{
    return keyspace_room(key->keyspace, 1, key->name.length, entry_value_length(key->entry));
}
