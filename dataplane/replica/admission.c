#include "replica/admission.h"

#include <inttypes.h>
#include <stdio.h>

#include "commands/queueing.h"
#include "peer/words.h"
#include "replica/effect_apply.h"
#include "replica/effect_room.h"
#include "replica/holding.h"
#include "replica/log.h"

#define ERROR_NO_ROOM_TO_COPY \
    "OOM the node has no room to replicate so large a write; send it in parts, or raise memory"
#define ERROR_SIZE 160
// No node's max-request is less.
#define SURELY_TAKEN ((size_t)1 << 19)

// One request, whose slots are in shard->touched.
struct entrant {
    struct shard *shard; // of the core that runs it
    struct call *call;
    struct hold *hold; // NULL for a datagram
    struct byte_queue *out;
    bool writes;
    bool reads_all;
    unsigned slot; // that is in its way
};

static void touch(struct shard *shard, unsigned number)
{
    if (!slot_set_has(&shard->is_touched, number)) {
        slot_set_put(&shard->is_touched, number, true);
        shard->touched[shard->touched_count++] = number;
        __builtin_prefetch(&shard->replica->slots[number]);
    }
}

static void forget_touched(struct shard *shard)
{
    while (shard->touched_count > 0)
        slot_set_put(&shard->is_touched, shard->touched[--shard->touched_count], false);
}

static void touch_keys(struct shard *shard, const struct call *call)
{
    if (LIKELY(command_has_one_key(call->command))) {
        shard->touched[shard->touched_count++] = slot_of_key(call->argv[call->command->keys.first]);
        return;
    }
    struct key_layout layout = command_keys(call->command, call->argv, call->argc);
    for (size_t i = 0; i < layout.count; i++)
        touch(shard, slot_of_key(call->argv[key_layout_position(&layout, i)]));
}

static void touch_all_led(struct shard *shard)
{
    for (unsigned number = 0; number < SLOT_COUNT; number++) {
        enum slot_phase phase = shard->replica->slots[number].phase;
        if (phase == PHASE_LEADING || phase == PHASE_SUCCEEDING)
            touch(shard, number);
    }
}

static bool answer_error(struct entrant *entrant, const char *text)
{
    struct call *call = entrant->call;
    call->wanted_buffer_bytes = ERROR_SIZE;
    if (call->supply != NULL)
        buffer_supply_fill(call->supply, ERROR_SIZE, call->server->settings->evict);
    reply_open(&call->reply, entrant->out, call->session->protocol);
    reply_error(&call->reply, "%s", text);
    if (call->reply.overflowed) {
        reply_rewind(&call->reply);
        return false;
    }
    reply_commit(&call->reply);
    return true;
}

static bool fail(struct entrant *entrant, const char *text)
{
    struct call *call = entrant->call;
    if (!answer_error(entrant, text))
        return false;
    if (call->command->flags & COMMAND_EXEC)
        transaction_reset(call->server, call->session);
    else
        transaction_fail(call->session);
    counter_add(&call->core->statistics.total_error_replies, 1);
    return true;
}

static bool refuse(struct entrant *entrant, enum obstacle obstacle)
{
    struct shard *shard = entrant->shard;
    struct session *session = entrant->call->session;
    char text[ERROR_SIZE];
    counter_add(&shard->statistics.repl_refused_requests, 1);
    if (peer_is_proxy(session->peer_kind)) {
        session->refusing = true;
        snprintf(text, sizeof(text), PEER_NOT_HERE " %" PRIu64, shard->map_epoch);
        return answer_error(entrant, text);
    }
    if (obstacle == OBSTACLE_ELSEWHERE)
        snprintf(text, sizeof(text),
                 "ERR this node is not the primary of slot %u: connect to a proxy", entrant->slot);
    else
        snprintf(text, sizeof(text), "TRYAGAIN slot %u is waiting for another node", entrant->slot);
    return fail(entrant, text);
}

// In a batch, later requests of the pipeline may have run already.
static bool can_wait(const struct entrant *entrant)
{
    return entrant->out == &entrant->hold->client->stream->out;
}

static bool delay(struct entrant *entrant, enum obstacle obstacle)
{
    // A proxy's link has other slots' requests behind this one.
    bool is_proxy = peer_is_proxy(entrant->call->session->peer_kind);
    if (obstacle == OBSTACLE_ELSEWHERE || (obstacle == OBSTACLE_NO_LEASE && is_proxy) ||
        !can_wait(entrant) || hold_is_overdue(entrant->hold))
        return refuse(entrant, obstacle);
    counter_add(&entrant->shard->statistics.repl_delayed_requests, 1);
    hold_park(entrant->hold, entrant->slot, entrant->writes);
    entrant->call->is_paused = true;
    return false;
}

static enum obstacle find_obstacle(struct entrant *entrant)
{
    const struct shard *shard = entrant->shard;
    const struct replica *replica = shard->replica;
    // The core that took the request has read its clock since; this one may not have.
    uint64_t now_ns = entrant->hold->core->now_ns;
    enum obstacle worst = OBSTACLE_NONE;
    entrant->slot = shard->touched[0];
    for (unsigned i = 0; i < shard->touched_count; i++) {
        unsigned number = shard->touched[i];
        enum obstacle obstacle = slot_obstacle(shard_of_slot(replica, number),
                                               &replica->slots[number], entrant->writes, now_ns);
        if (UNLIKELY(obstacle > worst)) {
            worst = obstacle;
            entrant->slot = number;
        }
    }
    return worst;
}

static bool covers_expected_slots(const struct entrant *entrant)
{
    const struct replica *replica = entrant->shard->replica;
    const struct session *session = entrant->call->session;
    uint64_t digest = 0;
    for (unsigned i = 0; i < replica->shard_count; i++)
        digest += replica->shards[i]->led_digest;
    return !peer_is_proxy(session->peer_kind) || digest == session->expected_slots;
}

// The least max-request among the nodes that would get the write.
static uint64_t followers_limit(const struct shard *shard)
{
    uint64_t limit = UINT64_MAX;
    for (unsigned i = 0; i < shard->touched_count; i++) {
        const struct shard *owner = shard_of_slot(shard->replica, shard->touched[i]);
        FOR_EACH_FEED(index, shard->replica->slots[shard->touched[i]].fed)
        limit = MIN(limit, owner->feeds[index].max_request);
    }
    return limit;
}

// What a follower needs of its max-request: room for the record, and for a command's arguments.
static size_t staged_size(const struct entrant *entrant)
{
    const struct call *call = entrant->call;
    if (!(call->command->flags & COMMAND_EXEC))
        return call->request_length + call->argc * sizeof(struct bytes);
    size_t arguments = entrant->hold->most_arguments * EFFECT_ARGUMENT_SIZE;
    return transaction_bytes(&call->session->transaction) +
           (arguments > ROUND_SPACE_SIZE ? arguments : 0);
}

static void promise(struct replica *replica, store_set stores, size_t pages)
{
    FOR_EACH_STORE (owner, stores)
        replica->shards[owner]->promised_pages = pages;
}

static bool has_logged_bytes(const struct replica *replica, store_set stores)
{
    FOR_EACH_STORE (owner, stores) {
        if (replica->shards[owner]->pages.pool.used_page_count > 0)
            return true;
    }
    return false;
}

// Finds pages for a write's records. A long one is put together in the store first, which must not
// evict the very value that it records.
static bool reserve(struct shard *owner, const struct call *call, size_t room, size_t logged)
{
    if (!logs_reserve(owner, logged))
        return false;
    return LIKELY(call->request_length <= BUFFER_SMALL_TRANSFER) ||
           store_make_room(owner->pages.store, room + blob_room(call->request_length),
                           call->server->settings->evict);
}

static bool run_write(struct entrant *entrant)
{
    struct shard *shard = entrant->shard;
    struct replica *replica = shard->replica;
    struct call *call = entrant->call;
    store_set stores = 0;
    size_t copies = 0;
    size_t copy_room = 0;
    for (unsigned i = 0; i < shard->touched_count; i++) {
        unsigned number = shard->touched[i];
        feed_set fed = replica->slots[number].fed;
        if (fed == 0)
            continue;
        const struct shard *owner = shard_of_slot(replica, number);
        stores |= (store_set)1 << owner->index;
        copies = MAX(copies, (size_t)__builtin_popcountll(fed));
        if (UNLIKELY(owner->transfer.feed != NULL))
            copy_room = MAX(copy_room, effects_copy_room(replica->effects, call, number,
                                                         sizeof(struct record_header)));
    }
    if (stores == 0)
        return call_execute(call, entrant->out);

    size_t room = effects_room(replica->effects, call, sizeof(struct record_header));
    size_t logged = room * copies + copy_room;
    bool is_exec = call->command->flags & COMMAND_EXEC;
    size_t length = staged_size(entrant);
    if (UNLIKELY(length > SURELY_TAKEN) && length > followers_limit(shard))
        return fail(entrant, "ERR request is larger than a replica's max-request");
    FOR_EACH_STORE (owner, stores) {
        if (LIKELY(reserve(replica->shards[owner], call, room, logged)))
            continue;
        if (has_logged_bytes(replica, stores) && !hold_is_overdue(entrant->hold))
            return delay(entrant, OBSTACLE_CROWDED);
        // A full store must still take deletions, whose records fit the pages that logs keep.
        if (is_exec || call->command->flags & COMMAND_GROWS)
            return fail(entrant, length > SURELY_TAKEN ? ERROR_NO_ROOM_TO_COPY : ERROR_NO_MEMORY);
    }
    promise(replica, stores,
            buffer_pages_for(logged) + MIN(shard->touched_count * copies, SHARD_MAX_FEEDS));
    bool is_done = call_execute(call, entrant->out);
    promise(replica, stores, 0);
    return is_done;
}

static bool admit(struct entrant *entrant)
{
    struct shard *shard = entrant->shard;
    struct call *call = entrant->call;
    if (entrant->reads_all) {
        if (!covers_expected_slots(entrant))
            return refuse(entrant, OBSTACLE_ELSEWHERE);
        touch_all_led(shard);
    }
    enum obstacle obstacle = find_obstacle(entrant);
    if (UNLIKELY(call->session->refusing) && obstacle <= OBSTACLE_CROWDED)
        return answer_error(entrant, PEER_BEHIND);
    if (UNLIKELY(obstacle == OBSTACLE_CROWDED) && !can_wait(entrant))
        entrant->hold->has_overfilled = true;
    else if (UNLIKELY(obstacle != OBSTACLE_NONE))
        return delay(entrant, obstacle);

    size_t replied = entrant->out->length;
    if (!(entrant->writes ? run_write(entrant) : call_execute(call, entrant->out)))
        return false;
    for (unsigned i = 0; i < shard->touched_count; i++) {
        unsigned number = shard->touched[i];
        hold_depend(entrant->hold, shard_of_slot(shard->replica, number),
                    &shard->replica->slots[number]);
    }
    if (UNLIKELY(entrant->out->length - replied > PEER_LONG_REPLY) &&
        call->session->peer_kind == PEER_PROXY)
        call->session->refusing = true;
    return true;
}

// A transaction is one record, so all that it watches and queues must be in one slot.
static bool join_transaction(struct entrant *entrant)
{
    const struct shard *shard = entrant->shard;
    struct hold *hold = entrant->hold;
    if (shard->touched_count == 0)
        return true;
    if (shard->touched_count > 1 ||
        (hold->transaction_slot != NO_SLOT && hold->transaction_slot != shard->touched[0]))
        return false;
    hold->transaction_slot = shard->touched[0];
    return true;
}

static bool queue(struct entrant *entrant)
{
    if (entrant->call->session->refusing)
        return answer_error(entrant, PEER_BEHIND);
    if (entrant->reads_all)
        return fail(entrant, "ERR a cluster runs no command on all keys in a transaction");
    if (!join_transaction(entrant))
        return fail(entrant, ERROR_CROSS_SLOT);
    struct hold *hold = entrant->hold;
    hold->transaction_writes |= entrant->writes;
    if (entrant->writes)
        hold->most_arguments = MAX(hold->most_arguments, entrant->call->argc);
    return call_execute(entrant->call, entrant->out);
}

static void prepare_exec(struct entrant *entrant)
{
    const struct hold *hold = entrant->hold;
    struct transaction *transaction = &entrant->call->session->transaction;
    if (transaction->has_failed || hold->transaction_slot == NO_SLOT || transaction->stores == 0)
        return;
    touch(entrant->shard, hold->transaction_slot);
    entrant->writes = hold->transaction_writes;
    transaction->has_lost_watches |=
        transaction->watches.length > 0 &&
        entrant->shard->replica->slots[hold->transaction_slot].reign != hold->watched_reign;
}

static NEVER_INLINE bool admit_on_session(struct entrant *entrant)
{
    struct shard *shard = entrant->shard;
    struct hold *hold = entrant->hold;
    const struct session *session = entrant->call->session;
    unsigned flags = entrant->call->command->flags;
    if (session->in_transaction) {
        if (!(flags & COMMAND_UNQUEUED))
            return queue(entrant);
        forget_touched(shard); // a WATCH here is an error
        if (flags & COMMAND_EXEC)
            prepare_exec(entrant);
        return admit(entrant);
    }
    if (session->transaction.watches.length == 0) {
        hold->transaction_slot = NO_SLOT;
        hold->transaction_writes = false;
        hold->most_arguments = 0;
        if (shard->touched_count > 0)
            hold->watched_reign = shard->replica->slots[shard->touched[0]].reign;
    }
    return join_transaction(entrant) || session->refusing ? admit(entrant)
                                                          : fail(entrant, ERROR_CROSS_SLOT);
}

void admission_prefetch(struct core_role *role, struct request *const *requests, size_t count)
{
    const struct slot_state *slots = shard_of_role(role)->replica->slots;
    for (size_t i = 0; i < count; i++) {
        unsigned position = requests[i]->route.command->keys.first;
        if (position > 0)
            __builtin_prefetch(&slots[slot_of_key(requests[i]->argv[position])]);
    }
}

bool admission_execute(struct core_role *role, const struct request *request,
                       struct byte_queue *out)
{
    struct shard *shard = shard_of_role(role);
    struct call *call = &role->core->call;
    const struct command *command = request->route.command;
    struct session *session = request->session;
    struct entrant entrant = {.shard = shard,
                              .call = call,
                              .hold = CONTAINER_OF(session, struct client, session)->role_state,
                              .out = out};
    if (UNLIKELY(command == NULL || !session->authenticated ||
                 !command_takes(command, request->argc)))
        return session->refusing ? answer_error(&entrant, PEER_BEHIND) : call_execute(call, out);

    entrant.writes = command->flags & COMMAND_WRITE;
    entrant.reads_all = command->flags & COMMAND_KEYSPACE;
    touch_keys(shard, call);
    bool is_done;
    if (UNLIKELY(entrant.hold == NULL))
        is_done = shard->touched_count > 0 || entrant.reads_all
                      ? fail(&entrant, "ERR a cluster's node serves no keys over UDP")
                      : call_execute(call, out);
    else if (UNLIKELY(session->in_transaction || command->flags & COMMAND_SESSION))
        is_done = admit_on_session(&entrant);
    else if (UNLIKELY(shard->touched_count > 1) && entrant.writes &&
             !(command->flags & COMMAND_BY_KEY) && !session->refusing)
        is_done = fail(&entrant, ERROR_CROSS_SLOT);
    else
        is_done = admit(&entrant);
    forget_touched(shard);
    return is_done;
}
