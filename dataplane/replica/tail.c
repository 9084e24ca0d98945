#include "replica/tail.h"

#include "engine/buffers.h"
#include "engine/handover.h"
#include "replica/log.h"

// Covers a full log of the shortest records.
#define TAIL_LIMIT (4 * LOG_LIMIT)
#define TAILS_SHARE_OF_STORE 32
#define IDLE_LIMIT_NS (600 * NS_PER_SECOND)
// Of one answer to a PING. The rest goes after the next claim.
#define OFFER_LIMIT ((size_t)128 << 10)

// An entry of a tail. From `header` on, and with the effect that follows, it is a TAIL record.
struct kept {
    uint64_t life;
    struct record_header header;
    struct tail_link link;
};

// Tails of a shard, one bit each.
typedef uint64_t tail_set;

struct tail_walk {
    struct shard *shard;
    tail_set tails; // that it has yet to start
    size_t left;
    struct byte_cursor next;

    struct kept kept;
    struct slot_state *slot;
    struct byte_cursor record;
};

static size_t record_size(const struct kept *kept)
{
    return sizeof(kept->header) + kept->header.length;
}

static void skip(struct byte_cursor *cursor, size_t count)
{
    while (count > 0)
        count -= byte_cursor_next(cursor, count).length;
}

// Goes to the next record that has had a part in its slot's keys.
static bool walk_on(struct tail_walk *walk)
{
    for (;;) {
        if (walk->left == 0) {
            if (walk->tails == 0)
                return false;
            const struct tail *tail = &walk->shard->tails[__builtin_ctzll(walk->tails)];
            walk->tails &= walk->tails - 1;
            walk->left = tail->entries.length;
            if (walk->left > 0)
                walk->next = byte_queue_seek(&tail->entries, 0);
            continue;
        }
        walk->record = walk->next;
        skip(&walk->record, offsetof(struct kept, header));
        byte_cursor_copy(&walk->next, &walk->kept, sizeof(walk->kept));
        skip(&walk->next, walk->kept.header.length - sizeof(walk->kept.link));
        walk->left -= offsetof(struct kept, header) + record_size(&walk->kept);
        walk->slot = &walk->shard->replica->slots[walk->kept.header.slot];
        if (walk->kept.life == walk->slot->life)
            return true;
    }
}

void tails_init(struct shard *shard, struct store *store)
{
    // A tail shrinks to its share only when it next grows.
    shard->tail_pages = (struct buffer_supply){
        .store = store, .max_pages = 2 * store->arena.free_page_count / TAILS_SHARE_OF_STORE};
    for (struct tail *tail = shard->tails; tail < shard->tails + SHARD_MAX_TAILS; tail++)
        tail->entries.pool = &shard->tail_pages.pool;
}

static void close_tail(struct shard *shard, struct tail *tail)
{
    shard->tail_count -= tail->incarnation != 0;
    tail->incarnation = tail->kept_ns = 0;
    byte_queue_clear(&tail->entries);
}

void tails_trim(struct shard *shard)
{
    for (unsigned i = 0; i < SHARD_MAX_TAILS && shard->tail_count > 0; i++) {
        if (shard->now_ns > shard->tails[i].kept_ns + IDLE_LIMIT_NS)
            close_tail(shard, &shard->tails[i]);
    }
    buffer_supply_trim(&shard->tail_pages);
}

// Each primary has its own, so that those which live do not push out the last words of one that
// has died.
static unsigned open_tail(struct shard *shard, uint64_t incarnation)
{
    unsigned stalest = 0;
    for (unsigned i = 0; i < SHARD_MAX_TAILS; i++) {
        if (shard->tails[i].incarnation == incarnation)
            return i;
        if (shard->tails[i].kept_ns < shard->tails[stalest].kept_ns)
            stalest = i;
    }
    close_tail(shard, &shard->tails[stalest]);
    shard->tails[stalest].incarnation = incarnation;
    shard->tail_count++;
    return stalest;
}

static void drop_oldest(struct tail *tail)
{
    struct kept kept;
    struct byte_cursor cursor = byte_queue_seek(&tail->entries, 0);
    byte_cursor_copy(&cursor, &kept, sizeof(kept));
    byte_queue_drop(&tail->entries, offsetof(struct kept, header) + record_size(&kept));
}

static void keep(struct shard *shard, struct slot_state *slot, struct version next,
                 struct bytes effect)
{
    if (UNLIKELY(shard->tails[slot->tail].incarnation != slot->grantee))
        slot->tail = open_tail(shard, slot->grantee);
    struct tail *tail = &shard->tails[slot->tail];
    tail->kept_ns = shard->now_ns;

    size_t size = sizeof(struct kept) + effect.length;
    size_t budget = shard->tail_pages.max_pages / 2 * CHUNK_PAGE_CAPACITY;
    while (tail->entries.length > 0 && (tail->entries.length + size > TAIL_LIMIT ||
                                        (tail->entries.length + size) * shard->tail_count > budget))
        drop_oldest(tail);
    while (UNLIKELY(!buffer_supply_has(&shard->tail_pages, size)) &&
           !buffer_supply_fill(&shard->tail_pages, size, shard->replica->settings->evict)) {
        if (tail->entries.length == 0)
            return;
        byte_queue_clear(&tail->entries);
    }
    struct kept kept = {
        slot->life,
        {sizeof(kept.link) + effect.length, slot_number(shard, slot), RECORD_TAIL, next.position},
        {slot->version.reign, next.reign},
    };
    struct byte_mark start = byte_queue_mark(&tail->entries);
    if (UNLIKELY(!byte_queue_append(&tail->entries, BYTES_OF(kept)) ||
                 !byte_queue_append(&tail->entries, effect)))
        byte_queue_rewind(&tail->entries, start);
}

void tail_advance(struct shard *shard, struct slot_state *slot, struct version next,
                  struct bytes effect)
{
    if (slot->keeps_tail && slot->grantee != 0 && effect.length <= TAIL_MAX_EFFECT)
        keep(shard, slot, next, effect);
    slot->version = next;
}

static bool comes_after(struct version version, uint64_t position, struct tail_link link)
{
    return link.previous_reign == version.reign && position == version.position + 1;
}

static struct tail_link link_of(struct bytes payload)
{
    struct tail_link link;
    memcpy(&link, payload.data, sizeof(link));
    return link;
}

bool tail_fits(const struct slot_state *slot, const struct record_header *header,
               struct bytes payload)
{
    return slot->contents == CONTENTS_WHOLE &&
           comes_after(slot->version, header->position, link_of(payload));
}

enum effect_outcome tail_apply(struct shard *worker, const struct record_header *header,
                               struct bytes payload, struct request_space space)
{
    struct replica *replica = worker->replica;
    struct effect_frame frame = {.slot = header->slot,
                                 .payload = bytes_after(payload, sizeof(struct tail_link))};
    enum effect_outcome outcome = effects_apply(replica->effects, worker->role.core, &frame, space);
    if (outcome == EFFECT_APPLIED) {
        tail_advance(shard_of_slot(replica, header->slot), &replica->slots[header->slot],
                     (struct version){link_of(payload).reign, header->position}, frame.payload);
        counter_add(&worker->statistics.repl_levelled_records, 1);
    }
    return outcome;
}

void tails_send(struct feed *feed, const struct slot_set *slots)
{
    struct tail_walk walk = {.shard = feed->shard};
    FOR_EACH_SLOT(number, feed->shard, slots)
    walk.tails |= (tail_set)1 << feed->shard->replica->slots[number].tail;
    while (walk_on(&walk)) {
        size_t size = record_size(&walk.kept);
        if (slot_set_has(slots, walk.kept.header.slot) &&
            (!logs_reserve(feed->shard, size) || !log_append_whole(feed, &walk.record, size)))
            return;
    }
}

static bool is_ahead_of(const struct slot_state *slot, const struct channel *channel)
{
    return slot->is_ahead && slot->source == channel->serial;
}

static void offer(struct shard *shard, const struct channel *channel, struct byte_queue *out)
{
    struct slot_state *first = shard->replica->slots + shard->first_slot;
    struct slot_state *end = shard->replica->slots + shard->end_slot;
    struct tail_walk walk = {.shard = shard};
    for (const struct slot_state *slot = first; slot < end; slot++)
        walk.tails |= (tail_set)is_ahead_of(slot, channel) << slot->tail;

    struct slot_set offered = {0};
    bool is_cut_short = false;
    while (!is_cut_short && walk_on(&walk)) {
        const struct kept *kept = &walk.kept;
        if (!is_ahead_of(walk.slot, channel) ||
            !comes_after(walk.slot->offered, kept->header.position, kept->link))
            continue;
        is_cut_short = out->length >= OFFER_LIMIT ||
                       !frame_write_from(out, FRAME_TAIL, &walk.record, record_size(kept));
        walk.slot->offered = (struct version){kept->link.reign, kept->header.position};
        slot_set_put(&offered, kept->header.slot, true);
    }

    bool has_ahead = false;
    for (struct slot_state *slot = first; slot < end; slot++) {
        if (is_ahead_of(slot, channel)) {
            slot->is_ahead = false;
            if (is_cut_short || slot_set_has(&offered, slot_number(shard, slot)))
                slot->source = 0;
        }
        has_ahead |= slot->is_ahead && slot->source != 0;
    }
    atomic_store_explicit(&shard->has_ahead, has_ahead, memory_order_relaxed);
}

void tails_offer(struct shard *worker, const struct channel *channel, struct byte_queue *out)
{
    for (unsigned i = 0; i < worker->replica->shard_count; i++) {
        struct shard *shard = worker->replica->shards[i];
        if (LIKELY(!atomic_load_explicit(&shard->has_ahead, memory_order_relaxed)))
            continue;
        buffers_fill(worker->role.core, OFFER_LIMIT + FRAME_MAX_LENGTH);
        stores_hold(worker->role.core, (store_set)1 << i);
        offer(shard, channel, out);
    }
}
