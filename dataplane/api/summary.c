#include "api/summary.h"

#include "base/varint.h"

static char *put_text(char *at, struct bytes text)
{
    at = varint_put(at, text.length);
    return text.length > 0 ? mempcpy(at, text.data, text.length) : at;
}

void summary_write(struct summary_writer *writer, const struct summary_record *record)
{
    size_t count = SUMMARY_MAX_NUMBERS;
    while (count > 0 && record->numbers[count - 1] == 0)
        count--;
    size_t most = SUMMARY_RECORD_OVERHEAD(count) + record->tenant.length;
    for (size_t i = 0; i < ITEM_TEXT_COUNT; i++)
        most += record->texts[i].length;
    if (most > writer->capacity - writer->length)
        return;

    char *at = varint_put(varint_put(writer->data + writer->length, record->kind), count);
    for (size_t i = 0; i < count; i++)
        at = varint_put(at, record->numbers[i]);
    at = put_text(at, record->tenant);
    for (size_t i = 0; i < ITEM_TEXT_COUNT; i++)
        at = put_text(at, record->texts[i]);
    writer->length = at - writer->data;
}

static bool take_text(struct bytes *rest, struct bytes *text)
{
    uint64_t length;
    if (!varint_take(rest, &length) || length > rest->length)
        return false;
    *text = (struct bytes){rest->data, length};
    *rest = bytes_after(*rest, length);
    return true;
}

static bool take_record(struct bytes *rest, uint64_t *kind, struct summary_record *record)
{
    uint64_t count;
    if (!varint_take(rest, kind) || !varint_take(rest, &count) || count > SUMMARY_MAX_NUMBERS)
        return false;
    memset(record->numbers, 0, sizeof(record->numbers));
    bool is_whole = true;
    for (size_t i = 0; i < count; i++)
        is_whole = is_whole && varint_take(rest, &record->numbers[i]);
    is_whole = is_whole && take_text(rest, &record->tenant);
    for (size_t i = 0; i < ITEM_TEXT_COUNT; i++)
        is_whole = is_whole && take_text(rest, &record->texts[i]);
    return is_whole;
}

bool summary_read(struct bytes *rest, struct summary_record *record)
{
    uint64_t kind;
    for (struct bytes after = *rest; take_record(&after, &kind, record);) {
        *rest = after;
        if (kind < SUMMARY_KIND_COUNT) {
            record->kind = kind;
            return true;
        }
    }
    return false;
}
