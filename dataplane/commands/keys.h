// What the commands on keys of any type share.
#pragma once

#include "store/entry.h"

// As TYPE gives it.
static inline const char *value_type_name(enum value_type type)
{
    static const char *const names[] = {
        [TYPE_STRING] = "string", [TYPE_LIST] = "list", [TYPE_HASH] = "hash",
        [TYPE_SET] = "set",       [TYPE_ZSET] = "zset", [TYPE_BTREE] = "btree",
    };
    return names[type];
}
