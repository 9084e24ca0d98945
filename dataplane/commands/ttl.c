#include "commands/ttl.h"

static bool read_ttl(struct call *call, size_t position, enum ttl_form form, int64_t least,
                     int64_t *expiry)
{
    int64_t number;
    if (!call_integer(call, position, &number))
        return false;
    if (number >= least && !__builtin_mul_overflow(number, ttl_unit_ms(form), &number) &&
        !__builtin_add_overflow(number, ttl_origin_ms(call, form), expiry))
        return true;
    reply_error(&call->reply, "ERR invalid expire time in '%s' command", call->command->name);
    return false;
}

bool call_ttl(struct call *call, size_t position, enum ttl_form form, int64_t *expiry)
{
    return read_ttl(call, position, form, 1, expiry);
}

bool call_optional_ttl(struct call *call, size_t position, enum ttl_form form, int64_t *expiry)
{
    *expiry = NO_EXPIRY;
    return bytes_equal(call->argv[position], BYTES("-1")) || call_ttl(call, position, form, expiry);
}

bool call_signed_ttl(struct call *call, size_t position, enum ttl_form form, int64_t *expiry)
{
    return read_ttl(call, position, form, INT64_MIN, expiry);
}
