#include "peer/membership.h"

#include <endian.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/region.h"

struct membership *membership_create(const struct settings *settings)
{
    CHECK(sodium_init() >= 0);
    struct membership *membership = region_map(region_footprint(sizeof(*membership)));
    if (membership == NULL)
        return NULL;
    static const char use[crypto_generichash_KEYBYTES_MIN] = "shrike links";
    crypto_generichash(membership->key, sizeof(membership->key),
                       (const uint8_t *)settings->cluster_secret, strlen(settings->cluster_secret),
                       (const uint8_t *)use, sizeof(use));
    while (membership->incarnation == 0)
        randombytes_buf(&membership->incarnation, sizeof(membership->incarnation));
    return membership;
}

void membership_destroy(struct membership *membership)
{
    region_unmap(membership, region_footprint(sizeof(*membership)));
}

void membership_publish(struct membership *membership, struct engine *engine)
{
    engine_publish_map(engine, membership_map(membership), membership_draft(membership));
    membership->current = !membership->current;
}

uint16_t cluster_map_find(const struct cluster_map *map, uint64_t incarnation)
{
    for (uint32_t i = 0; i < map->member_count; i++) {
        if (map->members[i].incarnation == incarnation)
            return i;
    }
    return MEMBER_NONE;
}

uint64_t slot_digest(unsigned slot)
{
    uint16_t number = htole16(slot);
    return XXH3_64bits(&number, sizeof(number));
}
