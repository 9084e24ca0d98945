#include "replica/transfer.h"

#include "replica/effect_copy.h"
#include "replica/leading.h"
#include "replica/log.h"

// Clients' records queue behind this much of a copy at most, and one step.
#define WINDOW ((size_t)128 << 10)
// A core that wakes late may catch up by this much.
#define PACE_SLACK_NS (5 * NS_PER_MS)
#define ROOM_AGAIN_NS (5 * NS_PER_MS)
#define MARKER_SIZE (sizeof(struct record_header) + sizeof(struct claim))

// The follower of a slot that is in the transfer, if it is still being sent the copy.
static struct follower *recipient(struct shard *shard, unsigned number)
{
    struct slot_state *slot = &shard->replica->slots[number];
    if (!slot_set_has(&shard->transfer.feed->slots, number) || slot->phase != PHASE_LEADING)
        return NULL;
    struct follower *follower = follower_on(slot, shard->transfer.feed);
    return follower->standing == STANDING_COPYING ? follower : NULL;
}

static void end(struct shard *shard, bool is_complete)
{
    struct transfer *transfer = &shard->transfer;
    FOR_EACH_SLOT(number, shard, &transfer->slots)
    {
        struct slot_state *slot = &shard->replica->slots[number];
        struct follower *follower = recipient(shard, number);
        if (follower == NULL)
            continue;
        if (is_complete && log_append_claim(transfer->feed, slot, RECORD_COPY_END, CLAIM_DATA)) {
            follower_become_level(shard, slot, follower);
            counter_add(&shard->statistics.repl_copied_slots, 1);
        } else {
            follower_lose(shard, slot, follower);
        }
    }
    // A pass that found the room too small leaves it for the next.
    if (is_complete && !transfer->has_lacked_room)
        transfer->room = 0;
    transfer->feed = NULL;
}

void transfer_cancel(struct feed *feed)
{
    struct shard *shard = feed->shard;
    if (shard->transfer.feed != feed)
        return;
    effect_copy_cancel(shard->replica->effects, shard->index);
    end(shard, false);
}

static bool is_alive(const struct feed *feed)
{
    return feed->stream != NULL && counter_read(&feed->heard_ns) + LEASE_NS > feed->shard->now_ns;
}

static bool needs_copy(const struct slot_state *slot, const struct follower *follower,
                       bool urgently)
{
    return follower->standing == STANDING_DIFFERS && slot->phase == PHASE_LEADING &&
           (follower->is_awaited || !urgently);
}

static bool feed_needs_copy(struct feed *feed, bool urgently)
{
    if (!feed->has_differing || (urgently && !feed->has_urgent) || !is_alive(feed))
        return false;
    FOR_EACH_SLOT(number, feed->shard, &feed->slots)
    {
        struct slot_state *slot = &feed->shard->replica->slots[number];
        if (needs_copy(slot, follower_on(slot, feed), urgently))
            return true;
    }
    *(urgently ? &feed->has_urgent : &feed->has_differing) = false;
    return false;
}

// Feeds take turns.
static struct feed *find_work(struct shard *shard, bool urgently)
{
    struct feed *first = NULL;
    FOR_EACH_FEED(index, shard->feeds_in_use)
    {
        if ((first != NULL && index <= shard->transfer.last_feed) ||
            !feed_needs_copy(&shard->feeds[index], urgently))
            continue;
        if (index > shard->transfer.last_feed)
            return &shard->feeds[index];
        first = &shard->feeds[index];
    }
    return first;
}

static void begin(struct shard *shard, struct feed *feed, bool is_urgent)
{
    struct transfer *transfer = &shard->transfer;
    logs_reserve(shard, feed->slot_count * MARKER_SIZE);
    transfer->feed = feed;
    transfer->last_feed = feed_index(feed);
    transfer->is_urgent = is_urgent;
    transfer->has_lacked_room = false;
    transfer->slots = (struct slot_set){0};
    transfer->slot_count = 0;
    FOR_EACH_SLOT(number, shard, &feed->slots)
    {
        struct slot_state *slot = &shard->replica->slots[number];
        struct follower *follower = follower_on(slot, feed);
        if (!needs_copy(slot, follower, is_urgent) ||
            !log_append_claim(feed, slot, RECORD_COPY_BEGIN, CLAIM_DATA))
            continue;
        follower->standing = STANDING_COPYING;
        leading_refresh(shard, slot);
        slot_set_put(&transfer->slots, number, true);
        transfer->slot_count++;
    }
    transfer->step_end = feed_end(feed);
    effect_copy_start(shard->replica->effects, shard->index, &transfer->slots);
}

static void pace(struct shard *shard, size_t bytes)
{
    struct transfer *transfer = &shard->transfer;
    int64_t rate = shard->replica->settings->copy_rate;
    if (rate == 0 || transfer->is_urgent)
        return;
    double share = (double)rate / shard->replica->shard_count;
    transfer->next_step_ns =
        MAX(transfer->next_step_ns, shard->now_ns - MIN(shard->now_ns, PACE_SLACK_NS)) +
        (uint64_t)((double)bytes / share * (double)NS_PER_SECOND);
    transfer->rate = rate;
}

static uint64_t step(struct shard *shard)
{
    struct transfer *transfer = &shard->transfer;
    struct feed *feed = transfer->feed;
    if (transfer->is_urgent || transfer->rate != shard->replica->settings->copy_rate)
        transfer->next_step_ns = 0;
    if (shard->now_ns < transfer->next_step_ns)
        return transfer->next_step_ns;
    if (feed->acknowledged + WINDOW < transfer->step_end)
        return NEVER;
    size_t room = 2 * EFFECT_COPY_STEP + transfer->room;
    if (!logs_reserve(shard, room))
        return shard->now_ns + ROOM_AGAIN_NS;

    uint64_t start = feed_end(feed);
    shard->promised_pages = buffer_pages_for(room);
    bool is_done = effect_copy_step(shard->replica->effects, shard->index);
    shard->promised_pages = 0;
    if (feed_end(feed) > start)
        transfer->step_end = feed_end(feed);
    counter_add(&shard->statistics.repl_copied_bytes, feed_end(feed) - start);
    pace(shard, feed_end(feed) - start);
    if (is_done) {
        logs_reserve(shard, transfer->slot_count * MARKER_SIZE);
        end(shard, true);
    }
    return shard->now_ns;
}

// Takes out the slots whose follower has gone or was lost, and notes those that now wait for it.
static void prune(struct shard *shard)
{
    struct transfer *transfer = &shard->transfer;
    transfer->is_changed = false;
    FOR_EACH_SLOT(number, shard, &transfer->slots)
    {
        const struct follower *follower = recipient(shard, number);
        if (follower != NULL) {
            transfer->is_urgent |= follower->is_awaited;
        } else {
            slot_set_put(&transfer->slots, number, false);
            effect_copy_forget(shard->replica->effects, number);
            transfer->slot_count--;
        }
    }
}

uint64_t transfer_advance(struct shard *shard)
{
    struct transfer *transfer = &shard->transfer;
    if (transfer->feed != NULL && transfer->is_changed)
        prune(shard);
    if (transfer->feed != NULL && transfer->slot_count == 0)
        transfer_cancel(transfer->feed);

    // A copy makes way for a more urgent one, and a silent follower for any that can go on.
    bool is_stuck = transfer->feed == NULL || !is_alive(transfer->feed);
    struct feed *urgent = is_stuck || !transfer->is_urgent ? find_work(shard, true) : NULL;
    struct feed *next = urgent == NULL && is_stuck ? find_work(shard, false) : urgent;
    if (next != NULL) {
        if (transfer->feed != NULL)
            transfer_cancel(transfer->feed);
        begin(shard, next, urgent != NULL);
    }
    return transfer->feed != NULL ? step(shard) : NEVER;
}
