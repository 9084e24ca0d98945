// Nodes without transports or a protocol, whose payloads a test carries from one to another.
#pragma once

#include "replica/effect_apply.h"
#include "replica/effect_copy.h"
#include "replica/effect_state.h"
#include "tests/unit/write_generator.h"

#define FIXTURE_TENANT "birds"

struct emitted {
    enum effect_class class;
    unsigned slot;
    size_t length;
    char *bytes;
};

struct test_node {
    struct effect_sink sink;
    struct settings settings;
    struct transport transport;
    struct engine *engine;
    struct server *server;
    struct effects *effects;
    int64_t now_ms;
    struct session session;
    struct chunk_pool pool;
    char *pool_memory;
    char reply[4096]; // the start of the last one

    size_t emitted_count;
    size_t emitted_capacity;
    struct emitted *emitted;
};

// Nodes with different seeds order their keys differently. Each store gets `spare` bytes more than
// the least.
struct test_node *node_start(unsigned core_count, uint64_t seed, size_t spare, bool is_primary);
void node_stop(struct test_node *node);
// Gives it FIXTURE_TENANT, or takes that away for a generation of 0.
void node_set_tenant(struct test_node *node, uint64_t generation);

void node_set_time(struct test_node *node, int64_t now_ms);
// Returns the start of the reply.
const char *node_run(struct test_node *node, const struct made_request *request);
void node_maintain(struct test_node *node);
enum effect_outcome node_apply(struct test_node *node, unsigned slot, struct bytes payload);
void node_forget_emitted(struct test_node *node);
void node_drop_all(struct test_node *node);
void node_check(struct test_node *node);

// Of a key's type, expiry and value; 0 if it is missing or has expired.
uint64_t node_digest(struct test_node *node, struct bytes name);
// Fails unless each key of the follower is the primary's. Returns how many the follower lacks.
size_t nodes_compare(struct test_node *primary, struct test_node *follower, bool allows_strays);
