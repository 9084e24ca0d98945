// Commands on some of a string's bytes or bits.
#include <sys/param.h>

#include "commands/call.h"
#include "commands/families.h"
#include "commands/long_reply.h"
#include "store/string_value.h"

// Finds the string in the first argument: an empty one if the key is missing.
static bool find_string(struct call *call, enum key_use use, struct key *key, struct value *value)
{
    *key = call_key(call, 1, use);
    if (!call_expect_type(call, key, TYPE_STRING))
        return false;
    *value = key->entry != NULL ? string_get(key) : value_of_bytes(BYTES(""));
    return true;
}

// False if it replied with an error, or was refused the memory.
static bool write_at(struct call *call, struct key *key, size_t old_length, size_t offset,
                     struct bytes bytes)
{
    if (offset + bytes.length > STRING_MAX_LENGTH)
        return call_fail(call, "ERR string exceeds maximum allowed size (proto-max-bulk-len)");
    size_t growth = MAX(offset + bytes.length, old_length) - old_length;
    if (!call_reserve(call, key->store, string_room(key, growth)))
        return false;
    string_write(key, offset, bytes);
    return true;
}

static void run_strlen(struct call *call)
{
    struct key key;
    struct value value;
    if (find_string(call, KEY_READ, &key, &value))
        reply_integer(&call->reply, (int64_t)value.bytes.length);
}

static void run_append(struct call *call)
{
    struct key key;
    struct value old;
    if (find_string(call, KEY_WRITE, &key, &old) &&
        write_at(call, &key, old.bytes.length, old.bytes.length, call->argv[2]))
        reply_integer(&call->reply, (int64_t)(old.bytes.length + call->argv[2].length));
}

static void run_setrange(struct call *call)
{
    int64_t offset;
    struct key key;
    struct value old;
    struct bytes bytes = call->argv[3];
    if (!call_integer(call, 2, &offset) ||
        (offset < 0 && !call_fail(call, "ERR offset is out of range")) ||
        !find_string(call, KEY_WRITE, &key, &old))
        return;
    if (bytes.length == 0)
        reply_integer(&call->reply, (int64_t)old.bytes.length);
    else if (write_at(call, &key, old.bytes.length, offset, bytes))
        reply_integer(&call->reply, (int64_t)MAX(old.bytes.length, offset + bytes.length));
}

static bool is_backwards(int64_t start, int64_t stop)
{
    return start < 0 && start > stop;
}

// Unlike a list's range, one that stops before the string's start still has the first unit.
static struct index_range string_range(int64_t start, int64_t stop, size_t length)
{
    return is_backwards(start, stop)
               ? (struct index_range){0}
               : index_range_within(start, stop < -(int64_t)length ? 0 : stop, length);
}

static void run_getrange(struct call *call)
{
    int64_t start;
    int64_t stop;
    struct key key;
    struct value value;
    if (!call_integer(call, 2, &start) || !call_integer(call, 3, &stop) ||
        !find_string(call, KEY_READ, &key, &value))
        return;
    reply_substring(call, &key, value, string_range(start, stop, value.bytes.length));
}

static bool parse_bit_offset(struct call *call, int64_t *offset)
{
    return call_integer_within(call, 2, 0, 8 * STRING_MAX_LENGTH - 1,
                               "ERR bit offset is not an integer or out of range", offset);
}

// The byte that has this bit; 0 past the end. Bit 0 is the first byte's highest.
static uint8_t byte_with_bit(struct value value, size_t bit)
{
    uint8_t byte = 0;
    if (bit / 8 < value.bytes.length)
        value_copy(value, bit / 8, 1, &byte);
    return byte;
}

static void run_getbit(struct call *call)
{
    int64_t offset;
    struct key key;
    struct value value;
    if (parse_bit_offset(call, &offset) && find_string(call, KEY_READ, &key, &value))
        reply_integer(&call->reply, (byte_with_bit(value, offset) & 0x80 >> offset % 8) != 0);
}

static void run_setbit(struct call *call)
{
    int64_t offset;
    int64_t bit;
    struct key key;
    struct value value;
    if (!parse_bit_offset(call, &offset) ||
        !call_integer_within(call, 3, 0, 1, "ERR bit is not an integer or out of range", &bit) ||
        !find_string(call, KEY_WRITE, &key, &value))
        return;
    uint8_t mask = 0x80 >> offset % 8;
    uint8_t old = byte_with_bit(value, offset);
    uint8_t byte = bit ? old | mask : old & ~mask;
    size_t at = offset / 8;
    if ((byte == old && at < value.bytes.length) ||
        write_at(call, &key, value.bytes.length, at, (struct bytes){(char *)&byte, 1}))
        reply_integer(&call->reply, (old & mask) != 0);
}

#ifdef __x86_64__
__attribute__((target("popcnt"))) // every CPU that DPDK runs on has it
#endif
static int64_t
count_ones(struct bytes bytes)
{
    int64_t count = 0;
    size_t at = 0;
    for (; at + 8 <= bytes.length; at += 8)
        count += __builtin_popcountll(load_u64(bytes.data + at));
    for (; at < bytes.length; at++)
        count += __builtin_popcount((uint8_t)bytes.data[at]);
    return count;
}

static int64_t count_ones_within(struct value value, struct index_range bits)
{
    if (bits.count == 0)
        return 0;
    size_t last = bits.first + bits.count - 1;
    int64_t count = 0;
    struct value_reader reader = value_read(value, bits.first / 8, last / 8 - bits.first / 8 + 1);
    while (reader.left > 0)
        count += count_ones(value_next(&reader));
    return count - __builtin_popcount(byte_with_bit(value, bits.first) >> (8 - bits.first % 8)) -
           __builtin_popcount(byte_with_bit(value, last) & 0x7f >> last % 8);
}

static bool parse_bit_range(struct call *call, size_t length, struct index_range *bits)
{
    int64_t start = 0;
    int64_t stop = -1;
    if (call->argc == 3 || call->argc > 5)
        return call_fail(call, ERROR_SYNTAX);
    if (call->argc > 2 && (!call_integer(call, 2, &start) || !call_integer(call, 3, &stop)))
        return false;
    size_t unit = call->argc == 5 && bytes_are_word(call->argv[4], "bit") ? 1 : 8;
    struct index_range units = string_range(start, stop, 8 * length / unit);
    *bits = (struct index_range){units.first * unit, units.count * unit};
    return call->argc < 5 || unit == 1 || bytes_are_word(call->argv[4], "byte") ||
           is_backwards(start, stop) || call_fail(call, ERROR_SYNTAX);
}

static void run_bitcount(struct call *call)
{
    struct key key;
    struct value value;
    struct index_range bits = {0};
    if (find_string(call, KEY_READ, &key, &value) &&
        (key.entry == NULL || parse_bit_range(call, value.bytes.length, &bits)))
        reply_integer(&call->reply, count_ones_within(value, bits));
}

#define EDITS (COMMAND_WRITE | COMMAND_GROWS)

static const struct command rows[] = {
    {"strlen", run_strlen, 2, COMMAND_FAST, ONE_KEY, .syntax = "key",
     .summary = "Returns the length of a string."},
    {"append", run_append, 3, EDITS | COMMAND_FAST, ONE_KEY, .syntax = "key value",
     .summary = "Adds to the end of a string, and returns its length."},
    {"getrange", run_getrange, 4, COMMAND_FAST, ONE_KEY, .syntax = "key start stop",
     .summary = "Returns the bytes between two offsets, both included."},
    {"substr", run_getrange, 4, COMMAND_FAST, ONE_KEY, .syntax = "key start stop",
     .summary = "The same as GETRANGE."},
    {"setrange", run_setrange, 4, EDITS | COMMAND_AMPLIFIES, ONE_KEY, .syntax = "key offset value",
     .summary = "Overwrites from an offset on, and fills any gap with zeros."},
    {"getbit", run_getbit, 3, COMMAND_FAST, ONE_KEY, .syntax = "key offset",
     .summary = "Returns one bit."},
    {"setbit", run_setbit, 4, EDITS | COMMAND_AMPLIFIES, ONE_KEY, .syntax = "key offset 0|1",
     .summary = "Sets one bit, and returns what it was."},
    {"bitcount", run_bitcount, -2, 0, ONE_KEY, .syntax = "key [start stop [BYTE|BIT]]",
     .summary = "Counts the bits that are 1."},
};

const struct command_family substring_commands = COMMAND_FAMILY("Strings", "string", rows);
