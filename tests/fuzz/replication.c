// The replication stream, both ways. An input is a run of steps. In most of them the fuzzer is a
// primary that has joined a follower, with checksums and positions mended unless it asks otherwise.
// In the others it slips frames into what a real follower says to a real primary.
#include <stdio.h>
#include <stdlib.h>

#include "api/tenant_fields.h"
#include "peer/dial.h"
#include "replica/intake.h"
#include "tests/fuzz/rig.h"
#include "tests/unit/effects_fixture.h"

#define SEED_COUNT 120

// Each has one byte and a field after it.
enum action {
    SEND_WRITE, // for a slot that is level
    SEND_COPY,  // for one that is being copied
    SEND_RECORD,
    SEND_CLAIM,
    SEND_FRAME,
    SEND_BYTES,
    RECONNECT,
    PASS_TIME,
    ANSWER,
    ACTION_COUNT,
};

static struct {
    struct rig rig;
    struct box *follower; // of the fuzzer
    struct box *primary;
    struct box *replica; // of that primary
    struct dial dial;
    struct caller link;
    struct caller client;
    struct hello hello;
    unsigned slots[GENERATED_TAGS]; // the last one is for copies
    struct slot_set slot_set;
    struct seed record;
} state;

static struct slot_state *slot_state_of(unsigned slot)
{
    return &state.follower->replica->slots[slot];
}

static void send_frame(enum frame_type type, struct bytes payload)
{
    struct stream *stream = state.link.stream;
    if (stream != NULL && frame_write(&stream->out, type, payload))
        state.rig.transport->ops->send(state.rig.transport, stream);
}

static void send_record(enum record_type type, unsigned slot, uint64_t position,
                        struct bytes payload)
{
    struct record_header header = {payload.length, slot, type, position};
    send_frame(FRAME_DATA, BYTES_OF(header));
    if (payload.length > 0)
        send_frame(FRAME_DATA, payload);
}

static void take_link(struct dial *dial, enum dial_outcome outcome, UNUSED struct bytes rest)
{
    CHECK(outcome == DIAL_OPEN);
    rig_adopt(&state.link, dial->stream);
}

static void join(void)
{
    rig_hang_up(&state.rig, &state.link);
    state.dial = (struct dial){.membership = state.primary->membership,
                               .transport = state.rig.transport,
                               .pool = &state.rig.pool,
                               .done = take_link,
                               .purpose.kind = PEER_REPLICA};
    CHECK(
        dial_start(&state.dial, &(struct cluster_member){state.follower->membership->incarnation,
                                                         wire_endpoint(state.follower->host), ""}));
    for (unsigned tries = 0; state.link.stream == NULL; tries++) {
        CHECK(tries < 10);
        rig_settle(&state.rig);
    }
}

// Claims may have changed the follower for good, and tenants' names may have filled its table.
static bool follower_is_spent(void)
{
    bool is_spent = state.follower->engine->server.tenants.numbers_used > 16;
    for (size_t i = 0; i < GENERATED_TAGS; i++)
        is_spent |= slot_state_of(state.slots[i])->epoch > 1;
    return is_spent;
}

static void start_log(void)
{
    if (follower_is_spent()) {
        box_crash(state.follower, true);
        box_start(state.follower);
    }
    join();
    state.hello = (struct hello){FRAME_VERSION, .log = state.hello.log + 1};
    send_frame(FRAME_HELLO, BYTES_OF(state.hello));
    const struct claim claim = {1, 1, 1, 1, 1, CLAIM_DATA};
    for (size_t i = 0; i < GENERATED_TAGS; i++) {
        send_record(RECORD_CLAIM, state.slots[i], 0, BYTES_OF(claim));
        send_record(RECORD_COPY_BEGIN, state.slots[i], 0, BYTES_OF(claim));
        if (i < GENERATED_TAGS - 1)
            send_record(RECORD_COPY_END, state.slots[i], 0, BYTES_OF(claim));
    }
    rig_settle(&state.rig);
}

// A DOUBT or an UNKNOWN as it is; the others hold offsets near the true one.
static void answer_as(struct intake *intake, enum frame_type type, struct bytes field)
{
    uint64_t applied = intake->acknowledged + (int8_t)input_byte(&field);
    state.record.length = 0;
    if (type == FRAME_STATUS) {
        struct status status = {state.primary->engine->cores[0]->now_ns, applied, 1 << 20};
        seed_add(&state.record, &status, sizeof(status));
        for (size_t i = 0; i < GENERATED_TAGS && field.length > 0; i++)
            seed_add(&state.record,
                     &(uint16_t){verdict_entry(state.slots[i], input_byte(&field) % 4)}, 2);
    } else if (type == FRAME_ACK) {
        seed_add(&state.record, &applied, sizeof(applied));
    }
    seed_add(&state.record, field.data, field.length);
    struct transport *transport = intake->shard->role.core->transport;
    if (frame_write(&intake->stream->out, type,
                    (struct bytes){state.record.data, state.record.length}))
        transport->ops->send(transport, intake->stream);
}

static void answer(uint8_t choice, struct bytes field)
{
    rig_send(&state.rig, &state.client, state.primary, BYTES("incr {0}n\nincr {1}n\nincr {2}n\n"));
    world_pass(20 * NS_PER_MS);
    rig_settle(&state.rig);
    struct shard *shard = CONTAINER_OF(state.replica->engine->cores[0]->role, struct shard, role);
    for (size_t i = 0; i < shard->intakes_ever_used; i++) {
        if (shard->intakes[i].shard != NULL && shard->intakes[i].stream != NULL)
            answer_as(&shard->intakes[i], FRAME_HELLO + choice % FRAME_UNKNOWN, field);
    }
}

static void act(enum action action, uint8_t choice, struct bytes field)
{
    unsigned slot = state.slots[choice % GENERATED_TAGS];
    if (action == SEND_WRITE) {
        send_record(RECORD_WRITE, slot, slot_state_of(slot)->version.position + 1, field);
    } else if (action == SEND_COPY) {
        send_record(RECORD_COPY, state.slots[GENERATED_TAGS - 1], 0, field);
    } else if (action == SEND_RECORD) {
        send_record(choice / 4 % 8, slot, choice / 32, field);
    } else if (action == SEND_CLAIM) {
        uint8_t parts[4];
        input_fill(&field, parts, sizeof(parts));
        struct claim claim = {1, parts[0] != UINT8_MAX, parts[0], parts[1], parts[2], parts[3] % 4};
        send_record(RECORD_CLAIM + choice / 4 % 3, slot, choice / 32, BYTES_OF(claim));
    } else if (action == SEND_FRAME) {
        send_frame(choice % 8, field);
    } else if (action == SEND_BYTES && state.link.stream != NULL) {
        rig_send(&state.rig, &state.link, state.follower, field);
    } else if (action == RECONNECT) {
        join();
        state.hello.offset = choice;
        send_frame(FRAME_HELLO, BYTES_OF(state.hello));
    } else if (action == PASS_TIME) {
        world_pass(NS_PER_MS << choice % 12);
    } else if (action == ANSWER) {
        answer(choice, field);
    }
    rig_settle(&state.rig);
}

void target_run(struct bytes input)
{
    start_log();
    while (input.length > 0) {
        enum action action = input_byte(&input) % ACTION_COUNT;
        uint8_t choice = input_byte(&input);
        act(action, choice, input_field(&input));
    }
    rig_hang_up(&state.rig, &state.client);
    box_check(state.follower);
    const struct tenant_table *tenants = &state.follower->engine->server.tenants;
    for (unsigned i = 0; i < tenants->numbers_used; i++)
        CHECK(tenant_name_is_sound(bytes_of_text(tenants->all[i].spec.name)));
}

static void add_step(struct seed *seed, enum action action, uint8_t choice, struct bytes field)
{
    seed_add(seed, (uint8_t[]){action, choice}, 2);
    seed_add_field(seed, field);
}

static void add_emitted(struct seed *seed, struct test_node *node, enum action action)
{
    for (size_t i = 0; i < node->emitted_count && seed->length + node->emitted[i].length < 4000;
         i++) {
        const struct emitted *emitted = &node->emitted[i];
        add_step(seed, action, emitted->slot == state.slots[1],
                 (struct bytes){emitted->bytes, emitted->length});
    }
    node_forget_emitted(node);
}

// What a real primary emits for a few random writes, or for a copy of their keys.
static void seed_effects(struct test_node *node, struct seed *seed, uint64_t number)
{
    static struct made_request request;
    static const char *const makers[] = {"set %s %v",    "rpush %l 20*%m",  "hset %h 6*%m,%n",
                                         "sadd %e 9*%m", "zadd %z 6*%f,%m", "badd %b 6*%m,%n"};
    bool copies = number % 5 == 0;
    char name[] = {'{', copies ? '2' : '0', '}', GENERATED_TYPES[number % COUNT_OF(makers)], '0'};
    struct write_generator generator = {
        number, node->now_ms, name[1] - '0', {name, sizeof(name)}, name[3]};
    request_make(&request, &generator, makers[number % COUNT_OF(makers)]);
    node_run(node, &request);
    for (unsigned i = 0; i < 3; i++) {
        request_make_random(&request, &generator, true);
        node_run(node, &request);
    }
    if (copies) {
        node_forget_emitted(node);
        effect_copy_start(node->effects, 0, &state.slot_set);
        while (!effect_copy_step(node->effects, 0))
            continue;
    }
    add_emitted(seed, node, copies ? SEND_COPY : SEND_WRITE);
    seed_finish(seed);
    request_make(&request, &generator, "flushall");
    node_run(node, &request);
    node_check(node);
    node_forget_emitted(node);
}

static void seed_all(void)
{
    static struct seed seed;
    struct test_node *node = node_start(1, 1, 0, true);
    node_set_time(node, clock_unix_ms());
    for (uint64_t i = 0; i < SEED_COUNT; i++)
        seed_effects(node, &seed, i);
    node_stop(node);
    add_step(&seed, SEND_WRITE, 0, BYTES("\1t\1\2\3{0}\0\1v"));
    add_step(&seed, SEND_WRITE, 1, BYTES("\1\xff\1\2\3{1}\0\1v")); // not a tenant's name
    seed_finish(&seed);
    const uint16_t ping[] = {0, 0, 0, 0, state.slots[0], state.slots[2]};
    for (unsigned i = 0; i < 8 * ACTION_COUNT; i++) {
        add_step(&seed, i / 8, i % 8, i / 8 == ANSWER ? BYTES("\0") : BYTES("\1\1\1\1"));
        add_step(&seed, SEND_FRAME, FRAME_PING, BYTES_OF(ping));
        seed_finish(&seed);
    }
}

void target_start(void)
{
    rig_start(&state.rig);
    state.follower = &state.rig.boxes[0];
    state.primary = &state.rig.boxes[1];
    state.replica = &state.rig.boxes[2];
    state.primary->core_count = state.replica->core_count = 1;
    for (size_t i = 0; i < RIG_BOXES; i++)
        box_start(&state.rig.boxes[i]);
    for (unsigned i = 0; i < GENERATED_TAGS; i++) {
        state.slots[i] = slot_of_key((struct bytes){&"012"[i], 1});
        slot_set_put(&state.slot_set, state.slots[i], true);
    }
    static struct cluster_map map;
    map_make(&map, state.primary, state.replica, &state.slot_set);
    box_take_map(state.primary, &map);
    box_take_map(state.replica, &map);
    seed_all();
}
