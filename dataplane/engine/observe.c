#include "engine/observe.h"

#include <sys/param.h>

size_t observe_size(size_t core_memory)
{
    struct recorder_plan plan = recorder_plan_for(core_memory);
    return recorder_size(&plan) + largest_size(&plan) + tail_size(&plan);
}

void observe_init(struct core *core, char *memory, size_t core_memory)
{
    struct recorder_plan plan = recorder_plan_for(core_memory);
    core->recorder = recorder_create(memory, &plan);
    recorder_expect_few_tenants(core->recorder);
    memory += recorder_size(&plan);
    core->largest = largest_create(memory, &plan);
    core->tail = tail_create(memory + largest_size(&plan), &plan);
}

void observe_connection(struct core *core, struct session *session)
{
    session->peer_hash = address_hash(&session->peer);
    recorder_note_connection(core->recorder, &session->peer);
}

// None if the request was refused for its name or its length.
static struct key_layout keys_of(const struct request *request)
{
    return request->route.stores != 0
               ? command_keys(request->route.command, request->argv, request->argc)
               : (struct key_layout){0};
}

// Its keys share its bytes evenly.
void observe_keys(struct core *core, const struct request *request, uint32_t requests,
                  size_t bytes_out, bool is_error)
{
    struct sender sender = sender_of(core, request->session);
    struct key_layout keys = keys_of(request);
    recorder_count_request(core->recorder, &sender, requests, MAX(keys.count, 1), request->length,
                           bytes_out, is_error);
    size_t bytes = request->length + bytes_out;
    if (keys.count > 1)
        bytes /= keys.count;
    for (size_t i = 0; i < keys.count; i++) {
        size_t position = key_layout_position(&keys, i);
        const struct bytes *key = &request->argv[position];
        uint64_t hash = position == keys.spec.first ? request->route.hash
                                                    : index_hash(core->server->seed, *key);
        recorder_count_key(core->recorder, &sender, hash, key, bytes);
    }
}

void observe_in_detail(struct core *core, const struct request *request, size_t bytes_out,
                       bool is_error)
{
    struct sender sender = sender_of(core, request->session);
    struct tail_command command = {
        // An unknown name may be a value or a password that was sent out of place.
        .name = request->route.command != NULL ? request->route.command->name : "unknown",
        .argv = request->argv,
        .keys = keys_of(request),
        .bytes_in = request->length,
        .bytes_out = bytes_out,
        .is_error = is_error,
        .unix_ms = core->now_ms,
    };
    if (bytes_out >= RECORDER_LARGE_REPLY)
        recorder_note_reply(core->recorder, &sender, command.name,
                            command.keys.count > 0
                                ? request->argv[key_layout_position(&command.keys, 0)]
                                : BYTES(""),
                            bytes_out);
    if (core->tail->is_open)
        tail_offer(core->tail, &sender, &command);
}

uint64_t observe_forwarding(struct core *core, const struct request *request)
{
    observe_counts(core, request, 1, 0, false);
    core->recorder->now->tenants[request->session->tenant].round_forwarded++;
    return route_has_one_key(&request->route) ? request->route.hash : 0;
}

bool observe_forwarded(struct core *core, const struct session *session, uint64_t ticket,
                       size_t bytes_out, bool is_error, uint64_t latency_ns)
{
    struct sender sender = sender_of(core, session);
    struct interval *interval = core->recorder->now;
    struct tenant_traffic *traffic = &interval->tenants[sender.tenant];
    recorder_count_request(core->recorder, &sender, 0, 0, 0, bytes_out, is_error);
    traffic_note_latency(traffic, 1, latency_ns);
    const struct tally_entry *entry =
        ticket == 0 ? NULL
                    : recorder_tally(interval, &interval->keys, ticket ^ traffic->salt,
                                     sender.tenant, 0, bytes_out);
    return observe_wants_detail(core, bytes_out) ||
           (entry != NULL && entry->label_at == 0 && interval_finds_heavy(interval, entry));
}

void observe_forwarded_request(struct core *core, const struct request *request, size_t bytes_out,
                               bool is_error)
{
    const struct route *route = &request->route;
    struct interval *interval = core->recorder->now;
    if (route_has_one_key(route)) {
        uint64_t salt = interval->tenants[request->session->tenant].salt;
        struct tally_entry *entry = tally_find(&interval->keys, route->hash ^ salt);
        if (entry != NULL && entry->label_at == 0)
            recorder_label_key(interval, entry, request->argv[route->command->keys.first]);
    }
    observe_in_detail(core, request, bytes_out, is_error);
}
