#include "replica/following.h"

#include "replica/leading.h"
#include "replica/tail.h"

#define DROP_AGAIN_NS (5 * NS_PER_MS)
// The clocks of two nodes may differ in speed by this share of a lease.
#define DRIFT_NS (LEASE_NS / 50)

bool following_drop(struct shard *shard, struct slot_state *slot)
{
    slot->life++;
    slot->is_ahead = false;
    if (!following_is_empty(slot) &&
        !effects_drop(shard->replica->effects, slot_number(shard, slot))) {
        slot->contents = CONTENTS_CONDEMNED;
        shard_review_by(shard, shard->now_ns + DROP_AGAIN_NS);
        return false;
    }
    slot->contents = CONTENTS_WHOLE;
    slot->version = (struct version){0};
    slot_set_held(shard, slot, false);
    return true;
}

static void follow(struct slot_state *slot, uint64_t serial, uint64_t incarnation)
{
    if (slot->grantee != incarnation) {
        slot->earlier_grants_until_ns = MAX(slot->earlier_grants_until_ns, slot->granted_until_ns);
        slot->granted_until_ns = 0;
        slot->grantee = incarnation;
    }
    slot->source = serial;
    slot->is_ahead = false;
    slot->standing = STANDING_DIFFERS;
}

static enum record_outcome refuse(struct slot_state *slot, const struct channel *channel)
{
    if (slot->source == channel->serial)
        slot->source = 0;
    return RECORD_REFUSED;
}

static bool is_outdated(const struct shard *shard, const struct slot_state *slot,
                        const struct claim *claim)
{
    if (shard->lineage != 0 && claim->lineage != shard->lineage)
        return true;
    // The plan of one epoch has one primary. A slot that yields has its successor's epoch.
    bool is_own_plan = slot->phase == PHASE_LEADING || slot->phase == PHASE_SUCCEEDING;
    return claim->epoch < slot->epoch || (claim->epoch == slot->epoch && is_own_plan);
}

static enum record_outcome take_claim(struct shard *shard, struct slot_state *slot,
                                      const struct channel *channel, const struct claim *claim,
                                      uint64_t position)
{
    uint64_t incarnation = counter_read(&channel->incarnation);
    bool is_for_data = claim->kind == CLAIM_DATA || claim->kind == CLAIM_REPLICA;
    // A primary that is asked to yield may first have to bring its successor level.
    bool is_predecessors = slot->phase == PHASE_SUCCEEDING && slot->predecessor == incarnation &&
                           is_for_data && claim->epoch < slot->epoch;
    if (!is_predecessors) {
        if (is_outdated(shard, slot, claim))
            return refuse(slot, channel);
        if (claim->kind == CLAIM_YIELD && slot_is_primary(slot)) {
            slot->successor.channel = channel->serial;
            slot->successor.incarnation = incarnation;
            slot->successor.epoch = claim->epoch;
            return RECORD_TAKEN;
        }
        leading_step_down(shard, slot);
        slot->epoch = claim->epoch;
        shard->lineage = claim->lineage;
    }
    follow(slot, channel->serial, incarnation);
    slot->reign = claim->reign;
    if (claim->kind == CLAIM_WITNESS) {
        following_drop(shard, slot);
    } else if (is_for_data && slot->contents == CONTENTS_WHOLE &&
               slot->version.reign == claim->last_reign && slot->version.position == position) {
        slot->standing = STANDING_LEVEL;
        slot->birth = claim->birth;
        slot_set_held(shard, slot, true);
    } else if (claim->kind == CLAIM_REPLICA && slot->birth == claim->birth &&
               slot->version.position > position) {
        slot->is_ahead = true;
        slot->offered = (struct version){claim->last_reign, position};
        atomic_store_explicit(&shard->has_ahead, true, memory_order_relaxed);
    }
    return RECORD_TAKEN;
}

static enum record_outcome reject(struct shard *worker, struct slot_state *slot)
{
    counter_add(&worker->statistics.repl_rejected_records, 1);
    slot->source = 0;
    return RECORD_REFUSED;
}

void following_reject(struct shard *worker, const struct channel *channel, unsigned number)
{
    struct slot_state *slot = &worker->replica->slots[number];
    if (slot->source == channel->serial)
        reject(worker, slot);
}

static enum record_outcome conclude(struct shard *worker, struct slot_state *slot,
                                    enum effect_outcome outcome)
{
    if (UNLIKELY(outcome == EFFECT_MALFORMED)) {
        slot->contents = CONTENTS_PARTIAL;
        return reject(worker, slot);
    }
    return outcome == EFFECT_LATER ? RECORD_LATER : RECORD_TAKEN;
}

static enum record_outcome take_effect(struct shard *worker, struct slot_state *slot,
                                       const struct record_header *header,
                                       const struct effect_frame *frame, struct request_space space)
{
    if (UNLIKELY(slot->standing == STANDING_DIFFERS))
        return RECORD_TAKEN;
    bool is_level = slot->standing == STANDING_LEVEL;
    if (is_level &&
        UNLIKELY(header->type != RECORD_WRITE || header->position != slot->version.position + 1))
        return reject(worker, slot);
    enum effect_outcome outcome =
        effects_apply(worker->replica->effects, worker->role.core, frame, space);
    if (LIKELY(outcome == EFFECT_APPLIED) && is_level)
        tail_advance(shard_of_slot(worker->replica, header->slot), slot,
                     (struct version){slot->reign, header->position}, frame->payload);
    return conclude(worker, slot, outcome);
}

enum record_outcome following_take(struct shard *worker, const struct channel *channel,
                                   const struct record_header *header,
                                   const struct effect_frame *frame, struct request_space space)
{
    struct slot_state *slot = &worker->replica->slots[header->slot];
    if (slot->source != channel->serial && header->type != RECORD_CLAIM)
        return RECORD_REFUSED;
    if (LIKELY(header->type == RECORD_WRITE || header->type == RECORD_COPY))
        return take_effect(worker, slot, header, frame, space);
    if (header->type == RECORD_TAIL)
        return slot->standing == STANDING_DIFFERS && tail_fits(slot, header, frame->payload)
                   ? conclude(worker, slot, tail_apply(worker, header, frame->payload, space))
                   : RECORD_TAKEN;

    struct shard *shard = shard_of_slot(worker->replica, header->slot);
    struct claim claim;
    memcpy(&claim, frame->payload.data, sizeof(claim));
    if (header->type == RECORD_CLAIM)
        return take_claim(shard, slot, channel, &claim, header->position);
    if (header->type == RECORD_COPY_BEGIN) {
        // To wait for the store here would hold up the log's other slots.
        if (!following_drop(shard, slot))
            return refuse(slot, channel);
        slot->contents = CONTENTS_PARTIAL;
        slot->standing = STANDING_COPYING;
        slot->birth = claim.birth;
        slot_set_held(shard, slot, true);
    } else if (slot->standing == STANDING_COPYING) {
        slot->contents = CONTENTS_WHOLE;
        slot->standing = STANDING_LEVEL;
        slot->version = (struct version){claim.last_reign, header->position};
    } else {
        return reject(worker, slot);
    }
    return RECORD_TAKEN;
}

enum slot_verdict following_answer(struct replica *replica, const struct channel *channel,
                                   unsigned number, uint64_t now_ns)
{
    struct slot_state *slot = &replica->slots[number];
    if (UNLIKELY(slot_is_primary(slot)) && slot->successor.channel == channel->serial) {
        if (!leading_yield(shard_of_slot(replica, number), slot, now_ns))
            return VERDICT_BUSY;
        follow(slot, channel->serial, slot->successor.incarnation);
    }
    if (slot->source != channel->serial)
        return VERDICT_LOST;
    slot->granted_until_ns = MAX(slot->granted_until_ns, now_ns + LEASE_NS + DRIFT_NS);
    return slot->standing == STANDING_LEVEL ? VERDICT_LEVEL : VERDICT_DIFFERS;
}
