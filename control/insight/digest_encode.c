// Writes a digest as a summary again, without its light items.
#include <stdlib.h>
#include <sys/param.h>

#include "base/compiler.h"
#include "control/insight/digest.h"

#define KEYS_FOR_EACH_TENANT 8
#define KEYS_FOR_EACH_CLIENT 4
#define MOST_OTHER_ITEMS 32

struct encoding {
    struct summary_writer writer;
    unsigned skipped_kinds;
};

static void make_room(struct summary_writer *writer, size_t text_bytes)
{
    size_t wanted = writer->length + text_bytes + TENANT_MAX_NAME +
                    SUMMARY_RECORD_OVERHEAD(SUMMARY_MAX_NUMBERS);
    if (wanted > writer->capacity) {
        writer->capacity = 2 * wanted;
        writer->data = realloc(writer->data, writer->capacity);
        CHECK(writer->data != NULL);
    }
}

static void write_record(struct encoding *encoding, const struct summary_record *record)
{
    if (encoding->skipped_kinds >> record->kind & 1)
        return;
    size_t text_bytes = 0;
    for (size_t i = 0; i < ITEM_TEXT_COUNT; i++)
        text_bytes += record->texts[i].length;
    make_room(&encoding->writer, text_bytes);
    summary_write(&encoding->writer, record);
}

static void write_numbers(struct encoding *encoding, enum summary_kind kind, struct bytes tenant,
                          const uint64_t *numbers, size_t size)
{
    static const uint64_t zeroes[SUMMARY_MAX_NUMBERS];
    struct summary_record record = {.kind = kind, .tenant = tenant};
    memcpy(record.numbers, numbers, size);
    if (kind == SUMMARY_GAUGES || memcmp(numbers, zeroes, size) != 0)
        write_record(encoding, &record);
}

static void write_registers(struct encoding *encoding, struct bytes tenant,
                            const uint8_t *registers, unsigned precision)
{
    if (registers == NULL || encoding->skipped_kinds >> SUMMARY_UNIQUES & 1)
        return;
    make_room(&encoding->writer, (size_t)1 << precision);
    uniques_write(&encoding->writer, tenant, registers, precision);
}

static void write_account(struct encoding *encoding, const struct account *account)
{
    struct bytes name = bytes_of_text(account->name);
    const struct traffic *traffic = &account->traffic;
    write_numbers(encoding, SUMMARY_COUNTERS, name, traffic->counters, sizeof(traffic->counters));
    write_numbers(encoding, SUMMARY_LATENCY, name, traffic->latency, sizeof(traffic->latency));
    if (account->has_gauges)
        write_numbers(encoding, SUMMARY_GAUGES, name, account->gauges, sizeof(account->gauges));
    write_registers(encoding, name, account->fine, UNIQUES_FINE_PRECISION);
    write_registers(encoding, name, account->coarse, account->coarse_precision);
}

static void write_item(struct encoding *encoding, const struct item *item)
{
    struct summary_record record = {
        item->kind, bytes_of_text(item->account->name),
        .texts = {[ITEM_KEY] = item->key, [ITEM_DETAIL] = item->detail}};
    memcpy(record.numbers, item->numbers, sizeof(item->numbers));
    const struct item_client *client = item_client(item);
    if (client != NULL) {
        record.texts[ITEM_ADDRESS] = client->address;
        record.texts[ITEM_CLIENT_NAME] = client->name;
        record.numbers[ITEM_SENDER_REQUESTS] = client->requests;
    }
    write_record(encoding, &record);
}

static void write_heavy(struct encoding *encoding, const struct digest *digest,
                        enum summary_kind kind, size_t most)
{
    if (encoding->skipped_kinds >> kind & 1)
        return;
    struct item_list list = digest->lists[kind];
    for (size_t i = 0; i < list.count; i++) {
        struct item *item = list.items[i];
        item->rank = summary_weight(digest_scale(digest, item->account),
                                    (int64_t)item->numbers[ITEM_REQUESTS],
                                    (int64_t)item->numbers[ITEM_BYTES]);
    }
    item_list_sort(list);
    for (size_t i = 0; i < MIN(list.count, most) && list.items[i]->rank >= SUMMARY_HEAVY_WEIGHT;
         i++)
        write_item(encoding, list.items[i]);
}

static void write_first(struct encoding *encoding, struct item_list list, size_t most)
{
    for (size_t i = 0; i < MIN(list.count, most); i++)
        write_item(encoding, list.items[i]);
}

struct summary digest_encode(struct digest *digest, unsigned skipped_kinds, size_t most_keys,
                             struct bytes note)
{
    struct encoding encoding = {.skipped_kinds = skipped_kinds};
    if (note.length > 0)
        write_record(&encoding, &(struct summary_record){SUMMARY_NOTE, .texts = {note}});
    for (size_t i = 0; i < digest->account_count; i++)
        write_account(&encoding, digest->accounts[i]);
    most_keys +=
        MIN(KEYS_FOR_EACH_TENANT * digest->account_count, KEYS_FOR_EACH_TENANT * most_keys);
    write_heavy(&encoding, digest, SUMMARY_KEY, most_keys);
    write_heavy(&encoding, digest, SUMMARY_CLIENT, most_keys / KEYS_FOR_EACH_CLIENT);
    write_first(&encoding, digest_sorted(digest, SUMMARY_OPENER, ITEM_REQUESTS), MOST_OTHER_ITEMS);
    write_first(&encoding, digest_sorted(digest, SUMMARY_REPLY, ITEM_BYTES), MOST_OTHER_ITEMS);
    write_first(&encoding, digest_sorted(digest, SUMMARY_LARGE_KEY, ITEM_BYTES), MOST_OTHER_ITEMS);

    char *data = realloc(encoding.writer.data, encoding.writer.length + 1);
    CHECK(data != NULL);
    return (struct summary){data, encoding.writer.length};
}
