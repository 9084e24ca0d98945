#include "replica/census.h"

// A purge pays for the room that it makes if one key in this many is void.
#define PAYING_ODDS 16
#define KEYS_PER_PURGE 256

_Static_assert(sizeof(struct tally) * CENSUS_PAGE_SLOTS == ARENA_PAGE_SIZE, "tallies fill a page");

// NULL if the tenant has had no key near that slot.
static struct tally *tally_of(const struct census *census, unsigned tenant, unsigned slot)
{
    unsigned offset = slot - census->first_slot;
    struct tally *page = census->pages[tenant][offset / CENSUS_PAGE_SLOTS];
    return page != NULL ? &page[offset % CENSUS_PAGE_SLOTS] : NULL;
}

unsigned census_enter(struct census *census, unsigned tenant, struct bytes name)
{
    unsigned offset = slot_of_key(name) - census->first_slot;
    struct tally **page = &census->pages[tenant][offset / CENSUS_PAGE_SLOTS];
    // A reservation has a page for every size class, and no command starts them all.
    if (UNLIKELY(*page == NULL))
        *page = memset(arena_lend_page(&census->store->arena), 0, ARENA_PAGE_SIZE);
    struct tally *tally = &(*page)[offset % CENSUS_PAGE_SLOTS];
    tally->live++;
    return tally->generation;
}

void census_leave(struct census *census, const struct key *key)
{
    struct keyspace *keyspace = key->keyspace;
    struct tally *tally = tally_of(census, keyspace->tenant, slot_of_key(key->name));
    if (LIKELY(key->entry->generation == tally->generation)) {
        tally->live--;
        return;
    }
    tally->voided--;
    FIELD_SHOW(keyspace->void_count, keyspace->void_count - 1);
    if (keyspace->void_count == 0)
        tenant_set_remove(&census->purged, keyspace->tenant);
}

void census_reset(struct census *census, unsigned tenant)
{
    for (size_t i = 0; i < COUNT_OF(census->pages[tenant]); i++) {
        if (census->pages[tenant][i] != NULL)
            arena_return_page(&census->store->arena, census->pages[tenant][i]);
        census->pages[tenant][i] = NULL;
    }
    FIELD_SHOW(census->store->keyspaces[tenant].void_count, 0);
    tenant_set_remove(&census->purged, tenant);
}

bool census_is_void(const struct census *census, unsigned tenant, const struct entry *entry)
{
    return entry->generation != tally_of(census, tenant, slot_of_key(entry_key(entry)))->generation;
}

// Returns how many keys it has looked at.
static size_t purge_segment(struct census *census, struct keyspace *keyspace)
{
    uint64_t *place = &census->purge_places[keyspace->tenant];
    const struct segment *segment = index_segment(&keyspace->index, *place);
    struct entry *entries[INDEX_SEGMENT_SLOTS];
    size_t count = index_list(&keyspace->index, segment, entries);
    *place = segment_end(segment);
    for (size_t i = 0; i < count && keyspace->void_count > 0; i++) {
        if (census_is_void(census, keyspace->tenant, entries[i])) {
            struct key key = keyspace_key_of(keyspace, entries[i]);
            key_remove(&key);
        }
    }
    return count;
}

bool census_purge(struct census *census, bool must_pay)
{
    if (tenant_set_next(&census->purged, 0) == TENANT_MAX_COUNT)
        return false;
    census->purged_last = tenant_set_after(&census->purged, census->purged_last);
    struct keyspace *keyspace = &census->store->keyspaces[census->purged_last];
    if (must_pay && keyspace->void_count * PAYING_ODDS < keyspace->index.count)
        return false;
    struct arena_account *current = census->store->arena.account;
    for (size_t seen = 0; seen < KEYS_PER_PURGE && keyspace->void_count > 0;)
        seen += 1 + purge_segment(census, keyspace);
    census->store->arena.account = current;
    return true;
}

size_t census_count(const struct census *census, unsigned tenant, const struct slot_set *slots)
{
    size_t count = 0;
    for (unsigned slot = census->first_slot; slot < census->end_slot; slot++) {
        const struct tally *tally = tally_of(census, tenant, slot);
        if (tally != NULL)
            count += tally->live * slot_set_has(slots, slot);
    }
    return count;
}

bool census_can_empty(const struct census *census, unsigned tenant, unsigned slot)
{
    const struct tally *tally = tally_of(census, tenant, slot);
    return tally == NULL || tally->live == 0 || tally->voided == 0;
}

void census_empty(struct census *census, unsigned tenant, unsigned slot)
{
    struct tally *tally = tally_of(census, tenant, slot);
    if (tally == NULL || tally->live == 0)
        return;
    CHECK(tally->voided == 0);
    struct keyspace *keyspace = &census->store->keyspaces[tenant];
    FIELD_SHOW(keyspace->void_count, keyspace->void_count + tally->live);
    tenant_set_add(&census->purged, tenant);
    *tally = (struct tally){.voided = tally->live, .generation = !tally->generation};
}
