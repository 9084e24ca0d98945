// A set of tenants, by number.
#pragma once

#include "api/tenant.h"

struct tenant_set {
    uint64_t words[TENANT_MAX_COUNT / 64];
};

static inline void tenant_set_add(struct tenant_set *set, unsigned tenant)
{
    set->words[tenant / 64] |= UINT64_C(1) << tenant % 64;
}

static inline void tenant_set_remove(struct tenant_set *set, unsigned tenant)
{
    set->words[tenant / 64] &= ~(UINT64_C(1) << tenant % 64);
}

static inline bool tenant_set_has(const struct tenant_set *set, unsigned tenant)
{
    return set->words[tenant / 64] >> tenant % 64 & 1;
}

// The first member that is `from` or more; TENANT_MAX_COUNT if there is none.
static inline unsigned tenant_set_next(const struct tenant_set *set, unsigned from)
{
    for (; from < TENANT_MAX_COUNT; from = (from | 63) + 1) {
        uint64_t rest = set->words[from / 64] >> from % 64;
        if (rest != 0)
            return from + __builtin_ctzll(rest);
    }
    return TENANT_MAX_COUNT;
}

// The member after `last`, going round. The set is not empty.
static inline unsigned tenant_set_after(const struct tenant_set *set, unsigned last)
{
    unsigned next = tenant_set_next(set, last + 1);
    return next < TENANT_MAX_COUNT ? next : tenant_set_next(set, 0);
}

// The body may remove the member that it is given.
#define FOR_EACH_TENANT(tenant, set)                                              \
    for (unsigned(tenant) = tenant_set_next(set, 0); (tenant) < TENANT_MAX_COUNT; \
         (tenant) = tenant_set_next(set, (tenant) + 1))
