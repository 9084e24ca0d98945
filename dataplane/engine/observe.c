#include "engine/observe.h"

#include <sys/param.h>

#define PREFETCH_AHEAD 4

size_t observe_size(size_t core_memory)
{
    struct recorder_plan plan = recorder_plan_for(core_memory);
    return recorder_size(&plan) + largest_size(&plan) + tail_size(&plan);
}

void observe_init(struct core *core, char *memory, size_t core_memory)
{
    struct recorder_plan plan = recorder_plan_for(core_memory);
    core->recorder = recorder_create(memory, &plan, 0);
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

ALWAYS_INLINE struct sender sender_of(const struct session *session)
{
    return (struct sender){session->peer_hash, session->tenant, &session->peer,
                           session->peer_kind == PEER_NONE ? session_labels(session)->name
                                                           : SUMMARY_PROXY_NAME};
}

ALWAYS_INLINE struct recording recording_for(struct core *core, const struct session *session)
{
    return recording_start(core->recorder, session->tenant,
                           core->server->tenants.all[session->tenant].spec.name);
}

ALWAYS_INLINE void count_run(const struct recording *recording, const struct sender *sender,
                             const struct request *request, size_t count)
{
    struct usage usage = {.requests = count, .key_uses = count};
    const struct request *end = request + count;
    do {
        // A push and its trim count together.
        const struct request *first = request;
        size_t bytes_before = usage.bytes_in + usage.bytes_out;
        uint32_t uses = 0;
        do {
            usage.bytes_in += request->length;
            usage.bytes_out += request->result.length;
            uses++;
        } while (++request < end && request->route.hash == first->route.hash);
        recording_add_key(recording, sender, first->route.hash, &first->argv[1], uses,
                          usage.bytes_in + usage.bytes_out - bytes_before);
    } while (request < end);
    recording_add_usage(recording, sender, usage);
}

// Packets and values push the recorder's lines out of the cache. In one loop, the misses overlap.
NEVER_INLINE void observe_runs(struct core *core)
{
    const struct request_run *run = core->round.unobserved;
    const struct request_run *end = run + core->round.unobserved_count;
    core->round.unobserved_count = 0;
    while (run < end) {
        struct recording recording = recording_for(core, run->first->session);
        do {
            if (end - run > PREFETCH_AHEAD)
                recording_prefetch(&recording, run[PREFETCH_AHEAD].peer_hash,
                                   run[PREFETCH_AHEAD].first->route.hash);
            struct sender sender = sender_of(run->first->session);
            sender.address = run->peer;
            sender.hash = run->peer_hash;
            if (run->count == 1) // compiles without the loops
                count_run(&recording, &sender, run->first, 1);
            else
                count_run(&recording, &sender, run->first, run->count);
        } while (++run < end && run->first->session->tenant == recording.tenant);
    }
}

// Its keys share its bytes evenly.
static FLATTEN void count_request(struct core *core, const struct request *request,
                                  uint32_t requests, size_t bytes_out, bool is_error)
{
    struct recording recording = recording_for(core, request->session);
    struct sender sender = sender_of(request->session);
    struct usage usage = {requests, 1, request->length, bytes_out, is_error};
    size_t bytes = request->length + bytes_out;
    if (request->route.is_plain) {
        recording_add_key(&recording, &sender, request->route.hash, &request->argv[1], 1, bytes);
    } else {
        struct key_layout keys = keys_of(request);
        uint64_t seed = core->server->seed;
        usage.key_uses = MAX(keys.count, 1);
        bytes /= usage.key_uses;
        for (size_t i = 0; i < keys.count; i++) {
            const struct bytes *key = &request->argv[key_layout_position(&keys, i)];
            recording_add_key(&recording, &sender, index_hash(seed, *key), key, 1, bytes);
        }
    }
    recording_add_usage(&recording, &sender, usage);
}

static void observe_in_detail(struct core *core, const struct request *request, size_t bytes_out,
                              bool is_error)
{
    struct sender sender = sender_of(request->session);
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

void observe_request(struct core *core, const struct client *client, const struct request *request,
                     struct byte_mark start)
{
    const struct byte_queue *out = &client->stream->out;
    size_t bytes_out = out->length - start.length;
    bool is_error = reply_is_error_since(out, start);
    bool is_empty_line = bytes_out == 0 && request->argc == 0;
    // A proxy will send a refused request again.
    if (!OBSERVES_REQUESTS || is_empty_line || (is_error && client->session.refusing))
        return;
    count_request(core, request, client->division.parts_left == 0, bytes_out, is_error);
    if (UNLIKELY(observe_wants_detail(core, bytes_out)))
        observe_in_detail(core, request, bytes_out, is_error);
}

void observe_dropped(struct core *core, const struct request *request)
{
    count_request(core, request, 1, 0, true);
}

uint64_t observe_forwarding(struct core *core, const struct request *request)
{
    count_request(core, request, 1, 0, false);
    core->recorder->now->tenants[request->session->tenant].round_forwarded++;
    return request->route.is_plain ? request->route.hash : 0;
}

bool observe_forwarded(struct core *core, const struct session *session, uint64_t ticket,
                       size_t bytes_out, bool is_error, uint64_t latency_ns)
{
    struct recording recording = recording_for(core, session);
    struct sender sender = sender_of(session);
    struct interval *interval = recording.interval;
    recording_add_usage(&recording, &sender,
                        (struct usage){.bytes_out = bytes_out, .is_error = is_error});
    traffic_note_latency(recording.traffic, 1, latency_ns);
    const struct tally_entry *entry =
        ticket == 0
            ? NULL
            : recording_tally(&recording, &interval->keys, ticket ^ recording.salt, 0, bytes_out);
    return observe_wants_detail(core, bytes_out) ||
           (entry != NULL && entry->label_at == 0 && interval_finds_heavy(interval, entry));
}

void observe_forwarded_request(struct core *core, const struct request *request, size_t bytes_out,
                               bool is_error)
{
    const struct route *route = &request->route;
    struct interval *interval = core->recorder->now;
    if (route->is_plain) {
        uint64_t salt = interval->tenants[request->session->tenant].salt;
        struct tally_entry *entry = tally_find(&interval->keys, route->hash ^ salt);
        if (entry != NULL && entry->label_at == 0)
            recorder_label_key(interval, entry, request->argv[1]);
    }
    observe_in_detail(core, request, bytes_out, is_error);
}
