#include "insight/tally.h"

size_t tally_size(size_t capacity)
{
    return capacity / TALLY_WAYS * sizeof(struct tally_bucket) +
           capacity * (sizeof(struct tally_entry) + sizeof(union label));
}

void tally_init(struct tally *tally, void *memory, size_t capacity)
{
    tally->bucket_mask = capacity / TALLY_WAYS - 1;
    tally->buckets = memory;
    tally->entries = (struct tally_entry *)(tally->buckets + tally->bucket_mask + 1);
    tally->labels = (union label *)(tally->entries + capacity);
}

void tally_clear(struct tally *tally)
{
    memset(tally->buckets, 0, (tally->bucket_mask + 1) * sizeof(struct tally_bucket));
}

struct tally_entry *tally_search(const struct tally *tally, uint64_t hash)
{
    struct tally_entry *ways = tally_ways(tally, hash);
    for (unsigned way = 0; way < tally_bucket(tally, hash)->used; way++) {
        if (ways[way].hash == hash)
            return &ways[way];
    }
    return NULL;
}

struct tally_entry *tally_admit(const struct tally *tally, uint64_t hash, unsigned tenant,
                                unsigned lightest)
{
    struct tally_bucket *bucket = tally_bucket(tally, hash);
    unsigned way = bucket->used < TALLY_WAYS ? bucket->used++ : lightest;
    bucket->tags[way] = tally_tag(hash);
    bucket->pressure = 0;
    struct tally_entry *entry = &tally_ways(tally, hash)[way];
    *entry = (struct tally_entry){.hash = hash, .tenant = tenant};
    return entry;
}

const struct tally_entry *tally_next_labelled(const struct tally *tally, size_t *place)
{
    while (*place / TALLY_WAYS <= tally->bucket_mask) {
        size_t at = (*place)++;
        if (at % TALLY_WAYS < tally->buckets[at / TALLY_WAYS].used &&
            tally->entries[at].label_at != 0)
            return &tally->entries[at];
    }
    return NULL;
}
