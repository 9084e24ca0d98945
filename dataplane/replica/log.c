#include "replica/log.h"

#define PAGES_FOR_REMOVALS 8

static void publish_oldest(struct feed *feed)
{
    uint64_t oldest = feed->batch_count > 0 ? feed->batches[0].first_stamp : feed->open_stamp;
    // Whoever sees this also sees an earlier `failed_stamp`.
    atomic_store_explicit(&feed->oldest_stamp, oldest, memory_order_release);
}

void log_renew(struct feed *feed)
{
    byte_queue_clear(&feed->log);
    feed->log_number = ++feed->shard->last_log_number;
    feed->acknowledged = feed->applied = feed->status_due = 0;
    feed->batch_count = 0;
    feed->open_stamp = NEVER;
    feed->shard->crowded &= ~feed_bit(feed_index(feed));
    publish_oldest(feed);
}

struct feed *log_open(struct shard *shard, const struct cluster_member *member)
{
    // A peer tends to get the same index in every shard, which keeps replies from waiting for
    // other peers than theirs.
    struct feed *unused = NULL;
    for (unsigned i = 0; i < SHARD_MAX_FEEDS; i++) {
        struct feed *feed = &shard->feeds[(member->incarnation + i) % SHARD_MAX_FEEDS];
        uint64_t incarnation = counter_read(&feed->incarnation);
        if (incarnation == member->incarnation)
            return feed;
        if (incarnation == 0 && unused == NULL)
            unused = feed;
    }
    if (unused == NULL)
        return NULL;
    shard->feeds_in_use |= feed_bit(feed_index(unused));
    unused->member = *member;
    unused->log.pool = &shard->pages.pool;
    unused->max_request = UINT64_MAX;
    unused->dial_ns = unused->dial_pause_ns = 0;
    counter_set(&unused->heard_ns, 0);
    counter_set(&unused->incarnation, member->incarnation);
    log_renew(unused);
    return unused;
}

bool logs_reserve(struct shard *shard, size_t bytes)
{
    // Each log may start a page.
    size_t pages = __builtin_popcountll(shard->feeds_in_use) + PAGES_FOR_REMOVALS;
    bytes += pages * CHUNK_PAGE_SIZE;
    // Evictions for a large reservation can take some of it.
    for (int tries = 0; !buffer_supply_has(&shard->pages, bytes); tries++) {
        if (tries == 3 ||
            !buffer_supply_fill(&shard->pages, bytes, shard->replica->settings->evict))
            return false;
    }
    return true;
}

static void note_growth(struct feed *feed)
{
    if (UNLIKELY(feed->log.length >= LOG_LIMIT))
        feed->shard->crowded |= feed_bit(feed_index(feed));
    shard_stir(feed->shard);
}

bool log_append(struct feed *feed, const struct record_header *header,
                const struct byte_queue *payload)
{
    struct byte_mark start = byte_queue_mark(&feed->log);
    struct byte_cursor cursor = byte_queue_seek(payload, 0);
    if (UNLIKELY(!byte_queue_append(&feed->log, BYTES_OF(*header)) ||
                 !byte_queue_append_from(&feed->log, &cursor, payload->length))) {
        byte_queue_rewind(&feed->log, start);
        return false;
    }
    note_growth(feed);
    return true;
}

bool log_append_whole(struct feed *feed, struct byte_cursor *record, size_t size)
{
    struct byte_mark start = byte_queue_mark(&feed->log);
    if (!byte_queue_append_from(&feed->log, record, size)) {
        byte_queue_rewind(&feed->log, start);
        return false;
    }
    note_growth(feed);
    return true;
}

bool log_append_claim(struct feed *feed, const struct slot_state *slot, enum record_type type,
                      enum claim_kind kind)
{
    struct {
        struct record_header header;
        struct claim claim;
    } record = {
        {sizeof(struct claim), slot_number(feed->shard, slot), type, slot->version.position},
        {feed->shard->lineage, slot->epoch, slot->birth, slot->reign, slot->version.reign, kind},
    };
    if (!byte_queue_append(&feed->log, BYTES_OF(record)))
        return false;
    feed->status_due = feed_end(feed);
    note_growth(feed);
    return true;
}

void log_stamp(struct feed *feed, struct slot_state *slot)
{
    slot->stamp = atomic_load_explicit(&feed->shard->replica->stamp, memory_order_relaxed);
    if (feed->open_stamp != NEVER)
        return;
    feed->open_stamp = slot->stamp;
    if (atomic_load_explicit(&feed->oldest_stamp, memory_order_relaxed) == NEVER)
        atomic_store_explicit(&feed->oldest_stamp, slot->stamp, memory_order_relaxed);
    shard_stir(feed->shard);
}

void log_fail(struct feed *feed, const struct slot_state *slot)
{
    if (log_has_unacknowledged(feed, slot))
        atomic_store(&feed->failed_stamp, atomic_fetch_add(&feed->shard->replica->stamp, 1) + 1);
}

void log_close_batch(struct feed *feed)
{
    if (feed->open_stamp == NEVER)
        return;
    if (feed->batch_count < FEED_MAX_BATCHES)
        feed->batches[feed->batch_count++].first_stamp = feed->open_stamp;
    feed->batches[feed->batch_count - 1].end = feed_end(feed);
    feed->open_stamp = NEVER;
    atomic_fetch_add(&feed->shard->replica->stamp, 1);
}

void log_acknowledge(struct feed *feed, uint64_t offset)
{
    byte_queue_drop(&feed->log, offset - feed->acknowledged);
    feed->acknowledged = offset;
    if (feed->log.length < LOG_LIMIT)
        feed->shard->crowded &= ~feed_bit(feed_index(feed));

    unsigned done = 0;
    while (done < feed->batch_count && feed->batches[done].end <= offset)
        done++;
    if (done == 0)
        return;
    feed->batch_count -= done;
    memmove(feed->batches, feed->batches + done, feed->batch_count * sizeof(*feed->batches));
    publish_oldest(feed);
}
