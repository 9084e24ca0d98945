#include "insight/tail.h"

#include "api/address.h"
#include "commands/glob.h"

size_t tail_size(const struct recorder_plan *plan)
{
    return sizeof(struct tail) + TAIL_TAPS * plan->tail_records * sizeof(struct tail_line);
}

struct tail *tail_create(void *memory, const struct recorder_plan *plan)
{
    struct tail *tail = memory;
    tail->capacity = plan->tail_records;
    for (size_t i = 0; i < TAIL_TAPS; i++)
        tail->taps[i].lines = (struct tail_line *)(tail + 1) + i * tail->capacity;
    return tail;
}

void tail_serve(struct tail *tail, int64_t now_ms)
{
    if (atomic_load_explicit(&tail->has_changed, memory_order_relaxed) && lock_try(&tail->lock)) {
        atomic_store_explicit(&tail->has_changed, false, memory_order_relaxed);
        for (size_t i = 0; i < TAIL_TAPS; i++)
            tail->taps[i].filter = tail->taps[i].wanted;
        lock_release(&tail->lock);
    }
    tail->is_open = false;
    for (struct tap *tap = tail->taps; tap < tail->taps + TAIL_TAPS; tap++) {
        if (now_ms > atomic_load_explicit(&tap->lease_end_ms, memory_order_relaxed))
            tap->filter.listener = 0;
        tail->is_open |= tap->filter.listener != 0;
    }
}

static bool address_matches(const union endpoint *wanted, const union endpoint *address)
{
    if (wanted->any.sa_family != address->any.sa_family ||
        (endpoint_port(wanted) != 0 && endpoint_port(wanted) != endpoint_port(address)))
        return false;
    return wanted->any.sa_family == AF_INET6
               ? IN6_ARE_ADDR_EQUAL(&wanted->v6.sin6_addr, &address->v6.sin6_addr)
               : wanted->v4.sin_addr.s_addr == address->v4.sin_addr.s_addr;
}

static bool sender_matches(const struct tail_filter *filter, const struct sender *sender)
{
    return (filter->tenant == TAIL_ANY_TENANT || (unsigned)filter->tenant == sender->tenant) &&
           (filter->client_name[0] == '\0' ||
            strncmp(filter->client_name, sender->name, SUMMARY_MAX_CLIENT_NAME) == 0 ||
            address_matches(&filter->client_address, sender->address));
}

// Finds the key that the line shows.
static bool key_matches(const struct tail_filter *filter, const struct tail_command *command,
                        struct bytes *key)
{
    struct bytes pattern = {filter->pattern, filter->pattern_length};
    *key = BYTES("");
    for (size_t i = 0; i < command->keys.count; i++) {
        *key = command->argv[key_layout_position(&command->keys, i)];
        if (pattern.length == 0 || glob_match(pattern, *key))
            return true;
    }
    return pattern.length == 0;
}

void tail_offer(struct tail *tail, const struct sender *sender, const struct tail_command *command)
{
    for (struct tap *tap = tail->taps; tap < tail->taps + TAIL_TAPS; tap++) {
        struct bytes key;
        if (tap->filter.listener == 0 || !sender_matches(&tap->filter, sender) ||
            !key_matches(&tap->filter, command, &key))
            continue;
        uint64_t written = atomic_load_explicit(&tap->written, memory_order_relaxed);
        if (written - atomic_load_explicit(&tap->read, memory_order_acquire) == tail->capacity) {
            counter_add(&tap->dropped, 1);
            continue;
        }
        struct tail_line *line = &tap->lines[written % tail->capacity];
        line->listener = tap->filter.listener;
        line->unix_ms = command->unix_ms;
        line->command = command->name;
        line->bytes_in = command->bytes_in;
        line->bytes_out = command->bytes_out;
        line->key_count = command->keys.count;
        line->tenant = sender->tenant;
        line->is_error = command->is_error;
        key_label_write(&line->key, key);
        client_label_write(&line->client, sender->address, sender->name);
        atomic_store_explicit(&tap->written, written + 1, memory_order_release);
    }
}

void tail_set_filter(struct tail *tail, unsigned tap_index, const struct tail_filter *filter,
                     int64_t lease_end_ms)
{
    struct tap *tap = &tail->taps[tap_index];
    tap->dropped_reported = counter_read(&tap->dropped);
    atomic_store(&tap->read, atomic_load(&tap->written));
    atomic_store(&tap->lease_end_ms, lease_end_ms);
    lock_take(&tail->lock);
    tap->wanted = *filter;
    atomic_store(&tail->has_changed, true);
    lock_release(&tail->lock);
}

static void write_line(const struct tail_line *line, const struct tenant_namer *namer,
                       struct summary_writer *writer)
{
    struct summary_record record = {
        SUMMARY_COMMAND,
        tenant_namer_name(namer, line->tenant),
        .texts = {[ITEM_DETAIL] = bytes_of_text(line->command)},
        .numbers = {[ITEM_BYTES] = line->bytes_out,
                    [ITEM_ERRORS] = line->is_error,
                    [LOGGED_UNIX_MS] = line->unix_ms,
                    [LOGGED_BYTES_IN] = line->bytes_in,
                    [LOGGED_KEY_COUNT] = line->key_count},
    };
    char address[ENDPOINT_MAX_TEXT];
    record_set_key(&record, &line->key);
    record_set_client(&record, &line->client, address);
    summary_write(writer, &record);
}

uint64_t tail_drain(struct tail *tail, unsigned tap_index, int64_t lease_end_ms,
                    const struct tenant_namer *namer, struct summary_writer *writer)
{
    struct tap *tap = &tail->taps[tap_index];
    atomic_store(&tap->lease_end_ms, lease_end_ms);
    uint64_t read = atomic_load_explicit(&tap->read, memory_order_relaxed);
    uint64_t written = atomic_load_explicit(&tap->written, memory_order_acquire);
    for (; read < written && summary_has_step_room(writer); read++) {
        const struct tail_line *line = &tap->lines[read % tail->capacity];
        // The core may have served the tap's last listener a little longer.
        if (line->listener == tap->wanted.listener)
            write_line(line, namer, writer);
    }
    atomic_store_explicit(&tap->read, read, memory_order_release);
    uint64_t dropped = counter_read(&tap->dropped) - tap->dropped_reported;
    tap->dropped_reported += dropped;
    return dropped;
}
