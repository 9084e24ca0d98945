#include "insight/recorder.h"

#include <math.h>
#include <xxhash.h>

#include "api/slot.h"

#define ROOMY_CORE ((size_t)256 << 20)
#define FEW_TENANTS 4
#define FEW_KEYS 2048

struct recorder_plan recorder_plan_for(size_t core_memory)
{
    static const struct recorder_plan small = {
        .keys = 2048,
        .senders = 512,
        .clients = 512,
        .openers = 32,
        .favoured = 4,
        .coarse_precision = 8,
        .largest_keys = 1,
        .tail_records = 128,
    };
    static const struct recorder_plan roomy = {
        .keys = 8192,
        .senders = 2048,
        .clients = 2048,
        .openers = 128,
        .favoured = 16,
        .coarse_precision = 11,
        .largest_keys = 3,
        .tail_records = 1024,
    };
    return core_memory >= ROOMY_CORE ? roomy : small;
}

static size_t fine_size(const struct recorder_plan *plan)
{
    return (plan->favoured + 1) * UNIQUES_FINE_SIZE;
}

size_t recorder_size(const struct recorder_plan *plan)
{
    return sizeof(struct recorder) + fine_size(plan) +
           ((size_t)TENANT_MAX_COUNT << plan->coarse_precision) +
           2 * (tally_size(plan->keys) + tally_size(plan->senders) + tally_size(plan->clients) +
                tally_size(plan->openers));
}

static char *place_tally(struct tally *tally, char *at, size_t capacity)
{
    tally_init(tally, at, capacity);
    return at + tally_size(capacity);
}

// A large table of keys is for many tenants. A small one stays in the cache.
static void size_for(struct recorder *recorder, unsigned tenant_count)
{
    size_t keys = tenant_count <= FEW_TENANTS ? FEW_KEYS : recorder->plan.keys;
    recorder->now->keys.bucket_mask = keys / TALLY_WAYS - 1;
}

struct recorder *recorder_create(void *memory, const struct recorder_plan *plan,
                                 unsigned tenant_count)
{
    struct recorder *recorder = memory;
    char *at = (char *)(recorder + 1);
    for (size_t i = 0; i < COUNT_OF(recorder->intervals); i++) {
        struct interval *interval = &recorder->intervals[i];
        at = place_tally(&interval->keys, at, plan->keys);
        at = place_tally(&interval->senders, at, plan->senders);
        at = place_tally(&interval->clients, at, plan->clients);
        at = place_tally(&interval->openers, at, plan->openers);
        interval_clear(interval);
    }
    recorder->fine = (_Atomic uint8_t *)at;
    recorder->coarse = recorder->fine + fine_size(plan);
    recorder->plan = *plan;
    recorder->now = &recorder->intervals[0];
    recorder->spare = &recorder->intervals[1];
    size_for(recorder, tenant_count);
    return recorder;
}

void interval_clear(struct interval *interval)
{
    tally_clear(&interval->keys);
    tally_clear(&interval->senders);
    tally_clear(&interval->clients);
    tally_clear(&interval->openers);
    while (interval->active_count > 0)
        interval->tenants[interval->active[--interval->active_count]] = (struct tenant_traffic){0};
    memset(interval->replies, 0, sizeof(interval->replies));
    interval->key_uses = 0;
    interval->bytes = 0;
    interval->scale = summary_scale_of(0, 0);
}

NEVER_INLINE void recorder_activate(struct interval *interval, unsigned tenant, const char *name)
{
    struct tenant_traffic *traffic = &interval->tenants[tenant];
    interval->active[interval->active_count++] = tenant;
    traffic->is_active = true;
    traffic->salt = XXH3_64bits(name, strnlen(name, TENANT_MAX_NAME));
    traffic->scale = traffic->own_scale = summary_scale_of(0, 0);
}

float interval_weigh(const struct interval *interval, const struct tally_entry *entry)
{
    struct summary_scale scale =
        summary_scale_join(interval->scale, interval->tenants[entry->tenant].own_scale,
                           MAX(interval->active_count, 1));
    return summary_weight(scale, entry->uses, (int64_t)entry->bytes);
}

NEVER_INLINE struct tally_entry *
recorder_admit(struct interval *interval, const struct tally *tally, uint64_t hash, unsigned tenant)
{
    unsigned lightest = 0;
    if (tally_bucket(tally, hash)->used == TALLY_WAYS) {
        const struct tally_entry *ways = tally_ways(tally, hash);
        float least = INFINITY;
        // Ties go to a way that the hash picks, so that newcomers do not all take the same one.
        for (unsigned i = 0; i < TALLY_WAYS; i++) {
            unsigned way = (i + (hash >> 48)) % TALLY_WAYS;
            float weight = interval_weigh(interval, &ways[way]);
            lightest = weight < least ? way : lightest;
            least = weight < least ? weight : least;
        }
    }
    return tally_admit(tally, hash, tenant, lightest);
}

bool interval_finds_heavy(const struct interval *interval, const struct tally_entry *entry)
{
    return summary_weight(interval->tenants[entry->tenant].scale, entry->uses,
                          (int64_t)entry->bytes) >= SUMMARY_HEAVY_WEIGHT;
}

void key_label_write(struct key_label *label, struct bytes key)
{
    label->fingerprint = key.length > SUMMARY_MAX_KEY ? XXH3_64bits(key.data, key.length) | 1 : 0;
    label->length = MIN(key.length, SUMMARY_MAX_KEY);
    label->slot = slot_of_key(key);
    label->sender = 0;
    bytes_copy(label->text, (struct bytes){key.data, label->length});
}

NEVER_INLINE void recorder_label_key(const struct interval *interval, struct tally_entry *entry,
                                     struct bytes key)
{
    if (!interval_finds_heavy(interval, entry))
        return;
    key_label_write(&tally_label(&interval->keys, entry)->key, key);
    entry->label_at = UINT32_MAX;
}

void client_label_write(struct client_label *label, const union endpoint *address, const char *name)
{
    label->address = *address;
    *(char *)mempcpy(label->name, name, strnlen(name, SUMMARY_MAX_CLIENT_NAME)) = '\0';
}

NEVER_INLINE void recorder_label_client(const struct interval *interval, const struct tally *tally,
                                        struct tally_entry *entry, const union endpoint *address,
                                        const char *name, uint64_t key_hash)
{
    if (entry->label_at == 0 && !interval_finds_heavy(interval, entry))
        return;
    struct client_label *label = &tally_label(tally, entry)->client;
    client_label_write(label, address, name);
    label->key_hash = key_hash;
    // A client often gives its name after its first commands.
    entry->label_at = 2 * entry->uses | 1;
}

void recorder_note_reply(struct recorder *recorder, const struct sender *sender,
                         const char *command, struct bytes key, size_t bytes)
{
    struct large_reply *replies = recorder->now->replies;
    struct bytes start = {key.data, MIN(key.length, SUMMARY_MAX_KEY)};
    struct large_reply *place = replies;
    for (struct large_reply *reply = replies; reply < replies + RECORDER_MAX_REPLIES; reply++) {
        if (reply->command == command && reply->tenant == sender->tenant &&
            bytes_equal((struct bytes){reply->key.text, reply->key.length}, start)) {
            place = reply;
            break;
        }
        if (reply->bytes < place->bytes)
            place = reply;
    }
    if (bytes <= place->bytes)
        return;
    place->bytes = bytes;
    place->command = command;
    place->tenant = sender->tenant;
    key_label_write(&place->key, key);
    client_label_write(&place->client, sender->address, sender->name);
}

void recorder_note_connection(struct recorder *recorder, const union endpoint *peer)
{
    struct interval *interval = recorder->now;
    union endpoint host = *peer;
    host.v4.sin_port = 0; // IPv6 has it in the same place
    uint64_t hash = address_hash(&host);
    struct tally_entry *entry = tally_find(&interval->openers, hash);
    if (entry == NULL) {
        entry = recorder_admit(interval, &interval->openers, hash, TENANT_DEFAULT);
        client_label_write(&tally_label(&interval->openers, entry)->client, &host, "");
        entry->label_at = UINT32_MAX;
    }
    entry->uses++;
}

void recorder_end_round(struct recorder *recorder, int64_t now_ms, uint64_t latency_ns)
{
    struct interval *interval = recorder->now;
    while (recorder->round_count > 0) {
        struct tenant_traffic *traffic =
            &interval->tenants[recorder->round_tenants[--recorder->round_count]];
        uint32_t requests = traffic->round_requests;
        traffic->round_requests = 0;
        traffic->is_in_round = false;
        traffic->requests += requests;
        traffic->ticks[(uint64_t)now_ms / SUMMARY_TICK_MS % SUMMARY_TICK_COUNT] += requests;
        traffic_note_latency(traffic, requests - traffic->round_forwarded, latency_ns);
        traffic->round_forwarded = 0;

        uint64_t bytes = traffic->bytes_in + traffic->bytes_out;
        interval->key_uses += traffic->key_uses - traffic->weighed_uses;
        interval->bytes += bytes - traffic->weighed_bytes;
        traffic->weighed_uses = traffic->key_uses;
        traffic->weighed_bytes = bytes;
        struct summary_scale box = summary_scale_of(interval->key_uses, interval->bytes);
        struct summary_scale own = summary_scale_of(traffic->key_uses, bytes);
        interval->scale = box;
        traffic->own_scale = own;
        traffic->scale = summary_scale_join(box, own, interval->active_count);
    }
}

void recorder_seal(struct recorder *recorder, int64_t now_ms, unsigned tenant_count)
{
    recorder_end_round(recorder, now_ms, 0);
    struct interval *sealed = recorder->now;
    recorder->now = recorder->spare;
    recorder->spare = sealed;
    size_for(recorder, tenant_count);
    atomic_store_explicit(&recorder->state, RECORDER_SEALED, memory_order_release);
}
