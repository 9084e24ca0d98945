#include "api/slot.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/compiler.h"

NEVER_INLINE unsigned slot_of_key(struct bytes key)
{
    const char *open = memchr(key.data, '{', key.length);
    if (open != NULL) {
        struct bytes rest = bytes_after(key, open + 1 - key.data);
        const char *close = memchr(rest.data, '}', rest.length);
        if (close != NULL && close > rest.data)
            key = (struct bytes){rest.data, close - rest.data};
    }
    return XXH3_64bits(key.data, key.length) % SLOT_COUNT;
}
