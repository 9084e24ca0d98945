#include "commands/labels.h"

#include "store/index.h"

const struct labels no_labels;

static struct bytes bytes_of(const struct labels *labels)
{
    return (struct bytes){(const char *)labels, sizeof(*labels)};
}

static struct label_record **place_of(struct label_pool *pool, const struct labels *labels)
{
    return &pool->recent[index_hash(0, bytes_of(labels)) % LABELS_RECENT];
}

static void put_free(struct label_pool *pool, struct label_record *record)
{
    record->next_free = pool->free;
    pool->free = record;
}

void label_pool_add(struct label_pool *pool, void *memory, size_t size)
{
    struct label_record *records = memory;
    for (size_t i = 0; i < size / sizeof(*records); i++, pool->count++)
        put_free(pool, &records[i]);
}

bool labels_change(struct label_pool *pool, const struct labels **held, const struct labels *wanted)
{
    struct label_record **place = place_of(pool, wanted);
    struct label_record *record = *place;
    if (record == NULL || !bytes_equal(bytes_of(&record->labels), bytes_of(wanted))) {
        if (pool->free == NULL)
            return false;
        record = *place = pool->free;
        pool->free = record->next_free;
        pool->used++;
        *record = (struct label_record){.labels = *wanted};
    }
    record->users++;
    labels_drop(pool, held);
    *held = &record->labels;
    return true;
}

void labels_drop(struct label_pool *pool, const struct labels **held)
{
    struct label_record *record = (struct label_record *)*held;
    *held = NULL;
    if (record == NULL || --record->users > 0)
        return;
    struct label_record **place = place_of(pool, &record->labels);
    if (*place == record)
        *place = NULL;
    pool->used--;
    put_free(pool, record);
}
