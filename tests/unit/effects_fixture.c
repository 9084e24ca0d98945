#include "tests/unit/effects_fixture.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "commands/list_key.h"
#include "engine/engine.h"
#include "engine/tenancy.h"
#include "store/string_value.h"
#include "store/zset.h"
#include "tests/unit/unit.h"

#define POOL_SIZE ((size_t)2 << 20)

static void keep_payload(struct effect_sink *sink, enum effect_class class, unsigned slot,
                         const struct byte_queue *payload)
{
    struct test_node *node = (struct test_node *)sink;
    CHECK(payload != NULL);
    if (node->emitted_count == node->emitted_capacity) {
        node->emitted_capacity = 2 * node->emitted_capacity + 16;
        node->emitted = reallocarray(node->emitted, node->emitted_capacity, sizeof(*node->emitted));
        CHECK(node->emitted != NULL);
    }
    struct emitted *emitted = &node->emitted[node->emitted_count++];
    *emitted = (struct emitted){class, slot, payload->length, malloc(payload->length)};
    struct byte_cursor cursor = byte_queue_seek(payload, 0);
    byte_cursor_copy(&cursor, emitted->bytes, payload->length);
}

static void wake_nobody(UNUSED struct transport *transport)
{
}

struct test_node *node_start(unsigned core_count, uint64_t seed, size_t spare, bool is_primary)
{
    static const struct transport_ops ops = {.wake = wake_nobody};
    struct test_node *node = calloc(1, sizeof(*node));
    CHECK(node != NULL);
    struct settings *settings = &node->settings;
    settings_init(settings, 64 << 20);
    settings->cores = (struct core_list){.count = core_count};
    settings->max_clients = 8;
    settings->max_request = 1 << 20;
    settings->etcd.count = 1;
    snprintf(settings->cluster_secret, sizeof(settings->cluster_secret), "%" PRIu64, seed);
    node->transport.ops = &ops;
    struct transport *transports[SETTINGS_MAX_CORES];
    for (unsigned i = 0; i < core_count; i++)
        transports[i] = &node->transport;
    struct failure failure;
    node->engine = engine_create(settings, engine_minimum_budget(settings) + core_count * spare,
                                 transports, &failure);
    node->effects = effects_create(settings);
    node->pool_memory = malloc(POOL_SIZE);
    CHECK(node->engine != NULL && node->effects != NULL && node->pool_memory != NULL);
    node->server = &node->engine->server;
    node->sink.emit = keep_payload;
    effects_attach(node->effects, node->engine, &node->sink);
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        effects_assign(node->effects, slot, is_primary, true);
    chunk_pool_add_pages(&node->pool, node->pool_memory, POOL_SIZE);
    node->session = (struct session){.protocol = 2, .authenticated = true};
    node->session.transaction.queued.pool = &node->pool;
    return node;
}

void node_stop(struct test_node *node)
{
    node_check(node);
    node_forget_emitted(node);
    engine_destroy(node->engine);
    effects_destroy(node->effects);
    free(node->emitted);
    free(node->pool_memory);
    free(node);
}

void node_set_tenant(struct test_node *node, uint64_t generation)
{
    static struct tenant_list list;
    list.count = generation != 0;
    list.tenants[0] = (struct tenant_spec){.name = FIXTURE_TENANT, .generation = generation};
    engine_apply_tenants(node->engine, &list);
}

void node_set_time(struct test_node *node, int64_t now_ms)
{
    node->now_ms = node->engine->cores[0]->now_ms = now_ms;
    for (unsigned i = 0; i < node->server->core_count; i++)
        store_set_time(node->server->stores[i], now_ms);
}

const char *node_run(struct test_node *node, const struct made_request *request)
{
    struct core *core = node->engine->cores[0];
    struct call *call = &core->call;
    struct route route;
    route_request(node->server, request->argv, request->argc, &route);
    call->session = &node->session;
    call->now_ms = node->now_ms;
    call->exec_space = space_at(core->round_space, ROUND_SPACE_SIZE);
    call_prepare(call, &route, request->argv, request->argc, request->length);
    struct byte_queue out = {.pool = &node->pool};
    CHECK(call_execute(call, &out));
    size_t length = MIN(out.length, sizeof(node->reply) - 1);
    struct byte_cursor cursor = byte_queue_seek(&out, 0);
    byte_cursor_copy(&cursor, node->reply, length);
    node->reply[length] = '\0';
    byte_queue_clear(&out);
    return node->reply;
}

void node_maintain(struct test_node *node)
{
    for (unsigned i = 0; i < node->server->core_count; i++)
        store_maintain(node->server->stores[i], node->settings.evict);
}

enum effect_outcome node_apply(struct test_node *node, unsigned slot, struct bytes payload)
{
    struct core *core = node->engine->cores[0];
    struct effect_frame frame = {.slot = slot, .payload = payload};
    effects_prefetch(node->effects, &frame, 1);
    enum effect_outcome outcome;
    do
        outcome = effects_apply(node->effects, core, &frame,
                                space_at(core->round_space, ROUND_SPACE_SIZE));
    while (outcome == EFFECT_LATER);
    return outcome;
}

void node_forget_emitted(struct test_node *node)
{
    while (node->emitted_count > 0)
        free(node->emitted[--node->emitted_count].bytes);
}

void node_drop_all(struct test_node *node)
{
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        while (!effects_drop(node->effects, slot))
            node_maintain(node);
    }
}

void node_check(struct test_node *node)
{
    for (unsigned i = 0; i < node->server->core_count; i++)
        store_check(node->server->stores[i]);
}

static uint64_t digest_value(uint64_t digest, struct value value)
{
    char piece[256];
    for (size_t at = 0; at < value.bytes.length; at += sizeof(piece)) {
        size_t length = MIN(sizeof(piece), value.bytes.length - at);
        value_copy(value, at, length, piece);
        digest = index_hash(digest, (struct bytes){piece, length});
    }
    return digest * 3 + 1;
}

static uint64_t digest_list(const struct key *key)
{
    uint64_t digest = 0;
    struct rope list = list_of_key(key);
    for (struct list_reader reader = list_read(&list, LEFT, 0, list_length(&list));
         list_next_run(&reader);) {
        struct element elements[BLOCK_MAX_ELEMENTS];
        char text[DECIMAL_ROOM];
        block_read(list.arena, reader.block, reader.first, reader.count, elements);
        for (size_t i = 0; i < reader.count; i++)
            digest = digest_value(digest, element_value(list.arena, &elements[i], text));
    }
    return digest;
}

static uint64_t digest_collection(const struct key *key)
{
    uint64_t sum = 0;
    struct collection collection = collection_of_key(key);
    struct tree_walk walk = tree_walk_from(&collection.tree, tree_gap(&collection.tree, 0));
    for (size_t left = collection_count(&collection); left > 0; left--) {
        struct cell cell = tree_walk_next(&walk, RIGHT);
        struct tree_key room;
        uint64_t digest = collection.type == TYPE_ZSET ? cell_lead(&cell) : 0;
        digest = digest_value(digest, collection_name(&collection, &cell, &room));
        sum += digest_value(digest, cell_value(&key->store->arena, &cell));
    }
    return sum;
}

static uint64_t digest_key(const struct key *key)
{
    enum value_type type = key->entry->type;
    return type + 8 * (uint64_t)entry_expiry(key->entry) +
           (type == TYPE_STRING ? digest_value(0, string_get(key))
            : type == TYPE_LIST ? digest_list(key)
                                : digest_collection(key));
}

static bool is_visible(const struct key *key)
{
    return key->entry != NULL && entry_expiry(key->entry) != EXPIRY_UNFINISHED &&
           !keyspace_is_void(key->keyspace, key->entry);
}

uint64_t node_digest(struct test_node *node, struct bytes name)
{
    struct key key = server_key(node->server, node->session.tenant, name);
    key.entry = index_find(&key.keyspace->index, key.hash, name);
    return is_visible(&key) && !store_has_expired(key.store, key.entry) ? digest_key(&key) : 0;
}

// Counts the keys of a keyspace that the other node lacks, and compares the rest if asked to.
static size_t count_missing_in(struct keyspace *keyspace, const struct test_node *other,
                               bool compares)
{
    size_t missing = 0;
    uint64_t place = 0;
    do {
        struct entry *entries[INDEX_SEGMENT_SLOTS];
        for (size_t i = index_scan(&keyspace->index, &place, entries); i-- > 0;) {
            struct key key = keyspace_key_of(keyspace, entries[i]);
            struct key twin = server_key(other->server, keyspace->tenant, key.name);
            twin.entry = index_find(&twin.keyspace->index, twin.hash, twin.name);
            if (!is_visible(&key))
                continue;
            missing += !is_visible(&twin);
            if (compares && is_visible(&twin) && digest_key(&key) != digest_key(&twin))
                fail_msg("%.*s differs", (int)key.name.length, key.name.data);
        }
    } while (place != 0);
    return missing;
}

static size_t count_missing(const struct test_node *node, const struct test_node *other,
                            bool compares)
{
    size_t missing = 0;
    for (unsigned i = 0; i < node->server->core_count; i++) {
        struct store *store = node->server->stores[i];
        FOR_EACH_TENANT (tenant, &store->occupied)
            missing += count_missing_in(&store->keyspaces[tenant], other, compares);
    }
    return missing;
}

size_t nodes_compare(struct test_node *primary, struct test_node *follower, bool allows_strays)
{
    if (!allows_strays)
        assert_int_equal(count_missing(follower, primary, false), 0);
    return count_missing(primary, follower, true);
}
