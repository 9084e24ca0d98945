#include "replica/leading.h"

#include "replica/effect_copy.h"
#include "replica/log.h"
#include "replica/tail.h"

// A handover stops waiting for a follower that is this slow, and gives up the replies in doubt.
#define YIELD_LIMIT_NS (2 * NS_PER_SECOND)
// Evictions and expiries cannot wait, so they are left out of a log this long.
#define REMOVALS_LIMIT (4 * LOG_LIMIT)

#define FOR_EACH_FOLLOWER(follower, slot)                  \
    for (struct follower * (follower) = (slot)->followers; \
         (follower) < (slot)->followers + (slot)->follower_count; (follower)++)

void leading_refresh(struct shard *shard, struct slot_state *slot)
{
    if (slot->serve_from_ns <= shard->now_ns)
        slot->serve_from_ns = 0;
    bool leads = slot->phase == PHASE_LEADING;
    uint64_t until_ns = leads && slot->serve_from_ns == 0 ? NEVER : 0;
    bool is_copying = false;
    slot->fed = slot->awaited = 0;
    FOR_EACH_FOLLOWER(follower, slot)
    {
        bool is_level = follower->standing == STANDING_LEVEL;
        if (follower->is_awaited || follower->is_witness)
            until_ns = MIN(until_ns, follower->lease_until_ns);
        if (!follower->holds_data)
            continue;
        if (leads && follower->standing != STANDING_UNCLAIMED &&
            follower->standing != STANDING_DIFFERS)
            slot->fed |= feed_bit(follower->feed);
        if (follower->is_awaited && is_level)
            slot->awaited |= feed_bit(follower->feed);
        else if (follower->is_awaited)
            until_ns = 0;
        is_copying |= !is_level || !follower->has_caught_up;
    }
    atomic_store_explicit(&slot->is_copying, is_copying, memory_order_relaxed);
    counter_set(&slot->serve_until_ns, until_ns);
}

void leading_set_phase(struct shard *shard, struct slot_state *slot, enum slot_phase phase)
{
    unsigned number = slot_number(shard, slot);
    bool leads = phase == PHASE_LEADING;
    if (leads != (slot->phase == PHASE_LEADING)) {
        shard->led_digest += leads ? slot_digest(number) : -slot_digest(number);
        if (!leads)
            effect_copy_forget(shard->replica->effects, number);
        shard->transfer.is_changed = true;
    }
    slot->phase = phase;

    bool is_followed = false;
    FOR_EACH_FOLLOWER(follower, slot)
    is_followed |= leads && follower->holds_data;
    // Writes that nobody follows are not counted, so one step stands for them all.
    if (leads && !is_followed)
        slot->version = (struct version){slot->reign, slot->version.position + 1};
    effects_assign(shard->replica->effects, number, leads, is_followed);
    leading_refresh(shard, slot);
}

struct follower *follower_on(struct slot_state *slot, const struct feed *feed)
{
    struct follower *follower = slot->followers;
    while (follower->feed != feed_index(feed))
        follower++;
    DEBUG_CHECK(follower < slot->followers + slot->follower_count);
    return follower;
}

static void claim(struct shard *shard, struct slot_state *slot, struct follower *follower)
{
    struct feed *feed = &shard->feeds[follower->feed];
    enum claim_kind kind = slot->phase == PHASE_SUCCEEDING ? CLAIM_YIELD
                           : follower->is_awaited          ? CLAIM_REPLICA
                           : follower->holds_data          ? CLAIM_DATA
                                                           : CLAIM_WITNESS;
    if (log_append_claim(feed, slot, RECORD_CLAIM, kind)) {
        follower->standing = STANDING_CLAIMED;
        follower->claim_end = feed_end(feed);
    } else {
        feed->has_unclaimed = true;
    }
}

static void ask_for_copy(struct feed *feed, struct follower *follower)
{
    follower->standing = STANDING_DIFFERS;
    feed->has_differing = true;
    feed->has_urgent |= follower->is_awaited;
}

static void enrol(struct shard *shard, struct slot_state *slot, bool is_member)
{
    FOR_EACH_FOLLOWER(follower, slot)
    {
        struct feed *feed = &shard->feeds[follower->feed];
        slot_set_put(&feed->slots, slot_number(shard, slot), is_member);
        feed->slot_count += is_member ? 1 : -1;
    }
}

void leading_set_followers(struct shard *shard, struct slot_state *slot,
                           const struct follower *followers, unsigned count)
{
    enrol(shard, slot, false);
    slot->follower_count = count;
    for (unsigned i = 0; i < count; i++)
        slot->followers[i] = followers[i];
    enrol(shard, slot, true);
    FOR_EACH_FOLLOWER(follower, slot)
    {
        if (follower->standing == STANDING_UNCLAIMED)
            claim(shard, slot, follower);
        else if (follower->standing == STANDING_DIFFERS)
            ask_for_copy(&shard->feeds[follower->feed], follower);
    }
    shard->transfer.is_changed = true;
    shard_stir(shard);
}

void leading_step_down(struct shard *shard, struct slot_state *slot)
{
    if (slot->phase == PHASE_FOLLOWING)
        return;
    FOR_EACH_FEED(index, slot->awaited)
    log_fail(&shard->feeds[index], slot);
    slot->successor.channel = 0;
    leading_set_followers(shard, slot, NULL, 0);
    leading_set_phase(shard, slot, PHASE_FOLLOWING);
}

bool leading_yield(struct shard *shard, struct slot_state *slot, uint64_t now_ns)
{
    if (slot->phase == PHASE_LEADING) {
        FOR_EACH_FOLLOWER(follower, slot)
        {
            if (shard->feeds[follower->feed].member.incarnation == slot->successor.incarnation &&
                follower->holds_data && follower->standing != STANDING_LEVEL)
                return false;
        }
        slot->epoch = slot->successor.epoch;
        slot->successor.deadline_ns = now_ns + YIELD_LIMIT_NS;
        leading_set_phase(shard, slot, PHASE_YIELDING);
    }
    FOR_EACH_FEED(index, slot->awaited)
    {
        const struct feed *feed = &shard->feeds[index];
        // The successor must have everything, however long that takes: the map ends its wait.
        if (log_has_unacknowledged(feed, slot) &&
            (now_ns < slot->successor.deadline_ns ||
             feed->member.incarnation == slot->successor.incarnation))
            return false;
    }
    leading_step_down(shard, slot);
    return true;
}

void follower_lose(struct shard *shard, struct slot_state *slot, struct follower *follower)
{
    struct feed *feed = &shard->feeds[follower->feed];
    if (slot->awaited & feed_bit(follower->feed))
        log_fail(feed, slot);
    follower->standing = STANDING_UNCLAIMED;
    feed->has_unclaimed = shard->transfer.is_changed = true;
    shard_stir(shard);
    leading_refresh(shard, slot);
}

void follower_become_level(struct shard *shard, struct slot_state *slot, struct follower *follower)
{
    struct feed *feed = &shard->feeds[follower->feed];
    follower->standing = STANDING_LEVEL;
    follower->levelling = LEVELLING_UNTRIED;
    follower->is_awaited = follower->holds_data;
    follower->level_end = feed_end(feed);
    follower->has_caught_up = false;
    if (follower->holds_data && feed->log.length > 0) {
        feed->status_due = follower->level_end;
        log_stamp(feed, slot);
    }
    leading_refresh(shard, slot);
}

static void send_tails(struct feed *feed)
{
    struct slot_set due = {0};
    FOR_EACH_SLOT(number, feed->shard, &feed->slots)
    {
        struct follower *follower = follower_on(&feed->shard->replica->slots[number], feed);
        if (follower->levelling == LEVELLING_DUE) {
            follower->levelling = LEVELLING_TRIED;
            slot_set_put(&due, number, true);
        }
    }
    tails_send(feed, &due);
}

void leading_claim_again(struct feed *feed)
{
    struct shard *shard = feed->shard;
    send_tails(feed);
    logs_reserve(shard, feed->slot_count * (sizeof(struct record_header) + sizeof(struct claim)));
    feed->has_unclaimed = false;
    FOR_EACH_SLOT(number, shard, &feed->slots)
    {
        struct slot_state *slot = &shard->replica->slots[number];
        struct follower *follower = follower_on(slot, feed);
        if (follower->standing == STANDING_UNCLAIMED && slot->phase != PHASE_YIELDING) {
            claim(shard, slot, follower);
            leading_refresh(shard, slot);
        }
    }
}

static void take_answer(struct feed *feed, struct slot_state *slot, struct follower *follower,
                        enum slot_verdict verdict)
{
    if (verdict == VERDICT_LEVEL || !follower->holds_data) {
        follower_become_level(feed->shard, slot, follower);
    } else if (follower->is_awaited && slot->keeps_tail &&
               follower->levelling == LEVELLING_UNTRIED) {
        follower->levelling = LEVELLING_DUE;
        follower_lose(feed->shard, slot, follower);
    } else {
        ask_for_copy(feed, follower);
    }
}

bool leading_hear(struct feed *feed, struct slot_state *slot, enum slot_verdict verdict,
                  const struct status *status)
{
    struct shard *shard = feed->shard;
    struct follower *follower = follower_on(slot, feed);
    bool follows = verdict == VERDICT_DIFFERS || verdict == VERDICT_LEVEL;
    if (follows)
        follower->lease_until_ns = MAX(follower->lease_until_ns, status->asked_ns + LEASE_NS);

    // Any other verdict may be about an earlier claim.
    if (follower->standing != STANDING_UNCLAIMED && follower->claim_end <= status->applied) {
        if (slot->phase == PHASE_SUCCEEDING && verdict != VERDICT_LOST)
            return follows;
        if (!follows)
            follower_lose(shard, slot, follower);
        else if (follower->standing == STANDING_CLAIMED)
            take_answer(feed, slot, follower, verdict);
        follower->has_caught_up =
            verdict == VERDICT_LEVEL && follower->level_end <= status->applied;
    }
    leading_refresh(shard, slot);
    return false;
}

// The slot is not served until such a replica has answered its claim.
static bool is_unheard(const struct follower *follower)
{
    return follower->is_awaited && follower->standing <= STANDING_CLAIMED;
}

void leading_catch_up(struct feed *feed, const struct record_header *header, struct bytes payload)
{
    struct shard *shard = feed->shard;
    struct slot_state *slot = &shard->replica->slots[header->slot];
    if (slot->phase != PHASE_LEADING || !is_unheard(follower_on(slot, feed)) ||
        !tail_fits(slot, header, payload))
        return;
    FOR_EACH_FOLLOWER(follower, slot)
    {
        follower->levelling = LEVELLING_UNTRIED;
        follower_lose(shard, slot, follower);
    }
    struct request_space space = space_at(shard->role.core->round_space, ROUND_SPACE_SIZE);
    // Part of it may have been applied, so the keys are like no follower's.
    if (tail_apply(shard, header, payload, space) == EFFECT_MALFORMED)
        slot->version = (struct version){slot->reign, header->position};
}

static void record_copy(struct shard *shard, struct slot_state *slot,
                        const struct byte_queue *payload)
{
    struct transfer *transfer = &shard->transfer;
    unsigned number = slot_number(shard, slot);
    if (transfer->feed == NULL || !slot_set_has(&transfer->slots, number) ||
        !slot_set_has(&transfer->feed->slots, number))
        return;
    struct follower *follower = follower_on(slot, transfer->feed);
    if (follower->standing != STANDING_COPYING)
        return;
    struct record_header header = {payload ? payload->length : 0, number, RECORD_COPY, 0};
    if (payload == NULL || !log_append(transfer->feed, &header, payload)) {
        transfer->room = MAX(transfer->room, header.length);
        transfer->has_lacked_room = true;
        follower_lose(shard, slot, follower);
    }
}

static bool may_record_removal(const struct shard *shard, const struct slot_state *slot)
{
    // Until the survivors are level it evicts as a follower does, so that its version stays one
    // which their tails can reach.
    if (UNLIKELY(slot->version.reign != slot->reign)) {
        for (unsigned i = 0; i < slot->follower_count; i++) {
            if (is_unheard(&slot->followers[i]))
                return false;
        }
    }
    FOR_EACH_FEED(index, slot->fed & shard->crowded)
    {
        if (shard->feeds[index].log.length >= REMOVALS_LIMIT)
            return false;
    }
    // The longest key may start two pages in each log.
    return shard->pages.pool.free_page_count >=
           shard->promised_pages + 2 * (size_t)slot->follower_count;
}

void leading_record(struct effect_sink *sink, enum effect_class class, unsigned number,
                    const struct byte_queue *payload)
{
    struct replica *replica = CONTAINER_OF(sink, struct replica, sink);
    struct shard *shard = shard_of_slot(replica, number);
    struct slot_state *slot = &replica->slots[number];
    if (UNLIKELY(class == EFFECT_COPY)) {
        record_copy(shard, slot, payload);
        return;
    }
    if (class == EFFECT_REMOVAL && (payload == NULL || !may_record_removal(shard, slot)))
        return;
    uint64_t position = ++slot->version.position;
    slot->version.reign = slot->reign;
    struct record_header header = {payload ? payload->length : 0, number, RECORD_WRITE, position};
    FOR_EACH_FEED(index, slot->fed)
    {
        struct feed *feed = &shard->feeds[index];
        log_stamp(feed, slot);
        if (UNLIKELY(payload == NULL || !log_append(feed, &header, payload)))
            follower_lose(shard, slot, follower_on(slot, feed));
    }
}
