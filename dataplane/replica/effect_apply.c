// Steps run with the store's time at 0, when no key has expired: the primary says which keys exist.
#include "replica/effect_apply.h"

#include "api/tenant_fields.h"
#include "commands/collection_key.h"
#include "commands/list_key.h"
#include "replica/effect_build.h"
#include "replica/effect_piece.h"
#include "replica/effect_state.h"

struct applier {
    struct effect_store *own;
    struct call *call;
    struct keyspace *keyspace;
    const struct effect_frame *frame;
    struct request_space space;
};

// TENANT_NONE if the node does not know it.
static unsigned find_tenant(const struct server *server, const struct step_tenant *tenant)
{
    if (LIKELY(tenant->name.length == 0))
        return TENANT_DEFAULT;
    unsigned number = tenant_find(&server->tenants, tenant->name);
    return number != TENANT_NONE &&
                   server->tenants.all[number].spec.generation == tenant->generation
               ? number
               : TENANT_NONE;
}

static unsigned reach_of(const struct effect_step *step)
{
    if (step->kind == KIND_PUSH)
        return REACH_TRIM | (step->flags & PUSH_RIGHT ? REACH_RIGHT : REACH_LEFT);
    return step->kind == KIND_KEEP ? REACH_TRIM : step->kind == KIND_COMMAND ? REACH_LEFT : 0;
}

void effects_prefetch(struct effects *effects, struct effect_frame *frames, size_t count)
{
    struct probe probes[EFFECT_APPLY_BATCH];
    struct effect_frame *probed[EFFECT_APPLY_BATCH];
    size_t probe_count = 0;
    for (struct effect_frame *frame = frames; frame < frames + count; frame++) {
        struct step_reader reader = {.rest = frame->payload};
        struct step_tenant tenant;
        struct effect_step step;
        frame->guess = (struct guess){0};
        if (!step_read_tenant(&reader, &tenant) || !step_peek(&reader, &step))
            continue;
        unsigned number = find_tenant(effects->server, &tenant);
        if (number == TENANT_NONE)
            continue;
        probed[probe_count] = frame;
        probes[probe_count++] = (struct probe){
            .keyspace = &effect_store_of(effects, frame->slot)->store->keyspaces[number],
            .hash = index_hash(effects->server->seed, step.key),
            .reach = reach_of(&step),
        };
    }
    prefetch_keys(probes, probe_count);
    for (size_t i = 0; i < probe_count; i++)
        probed[i]->guess = probes[i].guess;
}

// False if the key is missing for such a step.
static bool find_for(const struct effect_step *step, struct key *key)
{
    key_find(key, KEY_PEEK);
    return key->entry != NULL &&
           (entry_expiry(key->entry) == EXPIRY_UNFINISHED) == step->is_for_unfinished;
}

static void remove_for(const struct effect_step *step, struct key *key)
{
    if (find_for(step, key))
        key_remove(key);
}

// The command is prepared. If it fails, as for lack of memory, the key goes.
static void run_on(struct applier *applier, const struct effect_step *step, struct key *key)
{
    struct chunk *chunk = (struct chunk *)applier->own->reply;
    *chunk = (struct chunk){.capacity = sizeof(applier->own->reply) - sizeof(*chunk)};
    struct chunk_pool no_chunks = {0};
    struct byte_queue out = {chunk, chunk, 0, &no_chunks};
    if (LIKELY(call_apply(applier->call, &out)))
        return;
    key_find(key, KEY_PEEK);
    if (key->entry != NULL)
        key_remove(key);
    if (step->kind != KIND_RENAME)
        counter_add(&key->keyspace->totals.evicted, 1);
}

static void build(struct applier *applier, const struct effect_step *step, struct key *key)
{
    unsigned core = applier->own - effects_of_call(applier->call)->stores;
    struct step_route route = {
        .route = {.command = step_command(step->kind),
                  .stores = (store_set)1 << core,
                  .core = core,
                  .hash = key->hash,
                  .guess = {key->entry, key->keyspace->index.version}},
        .step = step,
    };
    struct bytes argv[] = {BYTES(""), key->name};
    call_prepare(applier->call, &route.route, argv, COUNT_OF(argv), applier->frame->payload.length);
    run_on(applier, step, key);
}

static bool is_in_slot(const struct applier *applier, struct bytes name)
{
    return name.length <= ENTRY_MAX_KEY && slot_of_key(name) == applier->frame->slot;
}

static bool may_be_replayed(const struct route *route, const struct bytes *argv, size_t argc)
{
    const struct command *command = route->command;
    return route->stores != 0 && command->flags & COMMAND_WRITE &&
           !(command->flags & (COMMAND_ALL_STORES | COMMAND_SESSION | COMMAND_DIVISIBLE)) &&
           !command_returns_data(command, argv, argc);
}

// Removes the keys that the primary lacked. False if one that it had is missing.
static bool match_keys(struct applier *applier, const struct effect_step *step,
                       const struct key_layout *layout, const struct bytes *argv,
                       const bool *existed)
{
    bool has_all = true;
    for (size_t i = 0; i < layout->count; i++) {
        size_t position = key_layout_position(layout, i);
        struct key key = keyspace_key(applier->keyspace, argv[position]);
        key.guess = applier->frame->guess;
        bool is_found = find_for(step, &key);
        if (existed[position])
            has_all &= is_found;
        else if (key.entry != NULL)
            key_remove(&key);
    }
    return has_all;
}

static bool replay(struct applier *applier, const struct effect_step *step, struct key *key)
{
    size_t argc = step->body.command.argc;
    if (request_space_left(&applier->space) / EFFECT_ARGUMENT_SIZE < argc)
        return false;
    struct bytes *argv = applier->space.front;
    bool *existed = (bool *)(argv + argc);
    struct step_reader reader = {.rest = step->text};
    for (size_t i = 0; i < argc; i++) {
        existed[i] = step->body.command.key_existed;
        argv[i] = i == step->body.command.key_position ? step->key
                                                       : step_read_argument(&reader, &existed[i]);
    }
    struct route route;
    route_request(applier->call->server, argv, argc, &route);
    if (!may_be_replayed(&route, argv, argc))
        return false;
    struct key_layout layout = command_keys(route.command, argv, argc);
    for (size_t i = 0; i < layout.count; i++) {
        struct bytes name = argv[key_layout_position(&layout, i)];
        if (name.data != step->key.data && !is_in_slot(applier, name))
            return false;
    }
    if (!match_keys(applier, step, &layout, argv, existed)) {
        remove_for(step, key);
        return true;
    }
    route.guess = applier->frame->guess;
    applier->call->now_ms = step->body.command.now_ms;
    // Reservations count on the length of a request, in which each argument takes some bytes more.
    call_prepare(applier->call, &route, argv, argc,
                 step->key.length + step->text.length + 6 * argc);
    run_on(applier, step, key);
    return true;
}

static void apply_range(const struct effect_step *step, struct key *key)
{
    enum value_type type = key->entry->type;
    size_t size = value_size(key);
    size_t first = MIN(step->range.first, size);
    size_t count = MIN(step->range.count, size - first);
    if (step->kind == KIND_KEEP && type == TYPE_LIST && count > 0) {
        struct rope list = list_of_key(key);
        if (first > 0)
            list_trim(&list, LEFT, first);
        if (first + count < size)
            list_trim(&list, RIGHT, size - first - count);
        key_changed(key);
    } else if (step->kind == KIND_CUT && (type == TYPE_ZSET || type == TYPE_BTREE)) {
        collection_key_remove_range(key, (struct index_range){first, count});
    } else {
        key_remove(key);
    }
}

// False if it is malformed.
static bool apply_step(struct applier *applier, const struct effect_step *step)
{
    if (!is_in_slot(applier, step->key) ||
        (step->kind == KIND_RENAME && !is_in_slot(applier, step->text)))
        return false;
    struct key key = keyspace_key(applier->keyspace, step->key);
    key.guess = applier->frame->guess;
    if (step->kind == KIND_COMMAND)
        return replay(applier, step, &key);

    bool is_found = find_for(step, &key);
    bool is_range = step->kind == KIND_KEEP || step->kind == KIND_CUT;
    bool makes_anew = !is_range && step->kind != KIND_REMOVE &&
                      step->flags & (step->kind == KIND_PUSH ? PUSH_CREATES : PIECE_FIRST);
    if (makes_anew && key.entry != NULL)
        key_remove(&key);
    if (!is_found && !makes_anew && step->kind != KIND_STRING)
        return true;
    if (step->kind == KIND_REMOVE)
        key_remove(&key);
    else if (is_range)
        apply_range(step, &key);
    else
        build(applier, step, &key);
    return true;
}

static bool try_flush(struct applier *applier)
{
    struct census *census = &applier->own->census;
    unsigned tenant = applier->keyspace->tenant;
    if (!census_can_empty(census, tenant, applier->frame->slot)) {
        census_purge(census, false);
        return false;
    }
    census_empty(census, tenant, applier->frame->slot);
    return true;
}

static enum effect_outcome apply_steps(struct applier *applier, struct step_reader *reader)
{
    for (bool is_first = true; reader->rest.length > 0; is_first = false) {
        struct effect_step step;
        if (!step_read(reader, &step))
            return EFFECT_MALFORMED;
        if (step.kind != KIND_FLUSH) {
            if (!apply_step(applier, &step))
                return EFFECT_MALFORMED;
            continue;
        }
        while (!try_flush(applier)) {
            if (is_first)
                return EFFECT_LATER;
        }
    }
    return EFFECT_APPLIED;
}

enum effect_outcome effects_apply(struct effects *effects, struct core *core,
                                  const struct effect_frame *frame, struct request_space space)
{
    struct step_reader reader = {.rest = frame->payload};
    struct step_tenant tenant;
    if (!step_read_tenant(&reader, &tenant))
        return EFFECT_MALFORMED;
    unsigned number = find_tenant(effects->server, &tenant);
    if (UNLIKELY(number == TENANT_NONE)) {
        if (!tenant_name_is_sound(tenant.name))
            return EFFECT_MALFORMED;
        number =
            tenant_adopt(&effects->server->tenants, tenant.name, tenant.generation, core->now_ns);
        if (number == TENANT_NONE)
            return EFFECT_APPLIED;
    }
    struct effect_store *own = effect_store_of(effects, frame->slot);
    struct applier applier = {own, &core->call, &own->store->keyspaces[number], frame, space};
    own->session.tenant = number;
    core->call.session = &own->session;
    int64_t now_ms = own->store->now_ms;
    store_set_time(own->store, 0);
    enum effect_outcome outcome = apply_steps(&applier, &reader);
    own->store->now_ms = now_ms;
    core->call.now_ms = core->now_ms;
    return outcome;
}
