#include "insight/collector.h"

struct writing {
    struct recorder *recorder;
    struct interval *interval;
    const struct tenant_namer *namer;
    struct summary_writer *writer;
};

// Writes what is at `*place`, and moves on. False if there is nothing more.
typedef bool stage(const struct writing *writing, size_t *place);

void collector_ask(struct recorder *recorder)
{
    enum recorder_state state = atomic_load_explicit(&recorder->state, memory_order_acquire);
    if (state == RECORDER_SEALED)
        interval_clear(recorder->spare);
    if (state != RECORDER_ASKED)
        atomic_store_explicit(&recorder->state, RECORDER_ASKED, memory_order_release);
}

static void write_uniques(const struct writing *writing, struct bytes tenant,
                          _Atomic uint8_t *registers, unsigned precision)
{
    uint8_t taken[UNIQUES_FINE_SIZE];
    for (size_t i = 0; i < (size_t)1 << precision; i++) {
        taken[i] = atomic_load_explicit(&registers[i], memory_order_relaxed);
        if (taken[i] != 0)
            atomic_store_explicit(&registers[i], 0, memory_order_relaxed);
    }
    uniques_write(writing->writer, tenant, taken, precision);
}

static void write_traffic(const struct tenant_traffic *traffic, struct bytes tenant,
                          struct summary_writer *writer)
{
    summary_write(writer, &(struct summary_record){SUMMARY_COUNTERS, tenant,
                                                   .numbers = {
                                                       [COUNT_REQUESTS] = traffic->requests,
                                                       [COUNT_KEY_USES] = traffic->key_uses,
                                                       [COUNT_BYTES_IN] = traffic->bytes_in,
                                                       [COUNT_BYTES_OUT] = traffic->bytes_out,
                                                       [COUNT_ERRORS] = traffic->errors,
                                                   }});
    struct summary_record latency = {SUMMARY_LATENCY, tenant,
                                     .numbers = {[LATENCY_SUM_NS] = traffic->latency_sum_ns,
                                                 [LATENCY_MAX_NS] = traffic->latency_max_ns}};
    for (size_t i = 0; i < LATENCY_BUCKETS; i++)
        latency.numbers[LATENCY_FIRST_BUCKET + i] = traffic->latencies[i];
    summary_write(writer, &latency);

    struct summary_record ticks = {.kind = SUMMARY_TICKS, .tenant = tenant};
    for (size_t i = 0; i < SUMMARY_TICK_COUNT; i++)
        ticks.numbers[i] = traffic->ticks[i];
    summary_write(writer, &ticks);
}

static bool write_tenant(const struct writing *writing, size_t *place)
{
    if (*place == writing->interval->active_count)
        return false;
    const struct recorder *recorder = writing->recorder;
    size_t tenant = writing->interval->active[(*place)++];
    struct bytes name = tenant_namer_name(writing->namer, tenant);
    write_traffic(&writing->interval->tenants[tenant], name, writing->writer);
    if (tenant < recorder->plan.favoured)
        write_uniques(writing, name, recorder->fine + tenant * UNIQUES_FINE_SIZE,
                      UNIQUES_FINE_PRECISION);
    else
        write_uniques(writing, name, recorder->coarse + (tenant << recorder->plan.coarse_precision),
                      recorder->plan.coarse_precision);
    return true;
}

static bool write_other_uniques(const struct writing *writing, size_t *place)
{
    const struct recorder *recorder = writing->recorder;
    if (*place == writing->interval->active_count)
        return false;
    if (writing->interval->active[(*place)++] < recorder->plan.favoured)
        return true;
    write_uniques(writing, BYTES(""), recorder->fine + recorder->plan.favoured * UNIQUES_FINE_SIZE,
                  UNIQUES_FINE_PRECISION);
    return false;
}

void record_set_key(struct summary_record *record, const struct key_label *label)
{
    record->texts[ITEM_KEY] = (struct bytes){label->text, label->length};
    record->numbers[ITEM_SLOT] = label->slot;
    record->numbers[ITEM_FINGERPRINT] = label->fingerprint;
}

void record_set_client(struct summary_record *record, const struct client_label *label,
                       char address[ENDPOINT_MAX_TEXT])
{
    endpoint_format(&label->address, address);
    record->texts[ITEM_ADDRESS] = bytes_of_text(address);
    record->texts[ITEM_CLIENT_NAME] = bytes_of_text(label->name);
}

static const struct tally_entry *next_heavy(const struct writing *writing,
                                            const struct tally *tally, size_t *place)
{
    const struct tally_entry *entry;
    do
        entry = tally_next_labelled(tally, place);
    while (entry != NULL && interval_weigh(writing->interval, entry) < SUMMARY_HEAVY_WEIGHT);
    return entry;
}

static struct summary_record item_of(const struct writing *writing, enum summary_kind kind,
                                     const struct tally_entry *entry)
{
    return (struct summary_record){kind, tenant_namer_name(writing->namer, entry->tenant),
                                   .numbers = {[ITEM_REQUESTS] = entry->uses,
                                               [ITEM_BYTES] = entry->bytes,
                                               [ITEM_ERRORS] = entry->errors}};
}

static bool match_sender(const struct writing *writing, size_t *place)
{
    const struct tally *senders = &writing->interval->senders;
    const struct tally *keys = &writing->interval->keys;
    const struct tally_entry *sender = next_heavy(writing, senders, place);
    if (sender == NULL)
        return false;
    const struct tally_entry *key = tally_find(keys, tally_label(senders, sender)->client.key_hash);
    if (key != NULL && key->label_at != 0) {
        struct key_label *label = &tally_label(keys, key)->key;
        if (label->sender == 0 || senders->entries[label->sender - 1].uses < sender->uses)
            label->sender = sender - senders->entries + 1;
    }
    return true;
}

static bool write_key(const struct writing *writing, size_t *place)
{
    const struct interval *interval = writing->interval;
    const struct tally_entry *entry = next_heavy(writing, &interval->keys, place);
    if (entry == NULL)
        return false;
    const struct key_label *label = &tally_label(&interval->keys, entry)->key;
    struct summary_record record = item_of(writing, SUMMARY_KEY, entry);
    record_set_key(&record, label);
    char address[ENDPOINT_MAX_TEXT];
    if (label->sender != 0) {
        record_set_client(&record, &interval->senders.labels[label->sender - 1].client, address);
        // The key may have lost its place, and so a part of its count, while the pair kept its own.
        uint32_t sent = interval->senders.entries[label->sender - 1].uses;
        record.numbers[ITEM_SENDER_REQUESTS] = sent;
        if (sent > entry->uses)
            record.numbers[ITEM_REQUESTS] = sent;
    }
    summary_write(writing->writer, &record);
    return true;
}

static bool write_client(const struct writing *writing, size_t *place)
{
    const struct tally *clients = &writing->interval->clients;
    const struct tally_entry *entry = next_heavy(writing, clients, place);
    if (entry == NULL)
        return false;
    struct summary_record record = item_of(writing, SUMMARY_CLIENT, entry);
    char address[ENDPOINT_MAX_TEXT];
    record_set_client(&record, &tally_label(clients, entry)->client, address);
    summary_write(writing->writer, &record);
    return true;
}

static bool write_opener(const struct writing *writing, size_t *place)
{
    const struct tally *openers = &writing->interval->openers;
    const struct tally_entry *entry = tally_next_labelled(openers, place);
    if (entry == NULL)
        return false;
    struct summary_record record = {SUMMARY_OPENER, .numbers = {[ITEM_REQUESTS] = entry->uses}};
    char address[ENDPOINT_MAX_TEXT];
    record_set_client(&record, &tally_label(openers, entry)->client, address);
    record.texts[ITEM_ADDRESS].length -= strlen(":0");
    summary_write(writing->writer, &record);
    return true;
}

static bool write_reply(const struct writing *writing, size_t *place)
{
    if (*place == RECORDER_MAX_REPLIES)
        return false;
    const struct large_reply *reply = &writing->interval->replies[(*place)++];
    if (reply->bytes == 0)
        return true;
    struct summary_record record = {SUMMARY_REPLY, tenant_namer_name(writing->namer, reply->tenant),
                                    .texts = {[ITEM_DETAIL] = bytes_of_text(reply->command)},
                                    .numbers = {[ITEM_BYTES] = reply->bytes}};
    char address[ENDPOINT_MAX_TEXT];
    record_set_key(&record, &reply->key);
    record_set_client(&record, &reply->client, address);
    summary_write(writing->writer, &record);
    return true;
}

bool collector_write(struct collector *collector, struct recorder *recorder,
                     const struct tenant_namer *namer, struct summary_writer *writer)
{
    static stage *const stages[] = {write_tenant, write_other_uniques, match_sender, write_key,
                                    write_client, write_opener,        write_reply};
    if (atomic_load_explicit(&recorder->state, memory_order_acquire) != RECORDER_SEALED)
        return false;
    struct writing writing = {recorder, recorder->spare, namer, writer};
    while (collector->stage < COUNT_OF(stages)) {
        if (!summary_has_step_room(writer))
            return false;
        if (!stages[collector->stage](&writing, &collector->place))
            *collector = (struct collector){.stage = collector->stage + 1};
    }
    interval_clear(recorder->spare);
    atomic_store_explicit(&recorder->state, RECORDER_OPEN, memory_order_release);
    *collector = (struct collector){0};
    return true;
}
