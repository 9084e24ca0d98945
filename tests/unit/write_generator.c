// In a pattern:
//   %s %l %h %e %z %b  a key that is meant to hold a string, list, hash, set, sorted set or BTree
//   %k  a key of any type     %K  the same, in any slot     %L  a list's key in any slot
//   %m  a name or element     %v  a value                   %w  100 KB
//   %i  an index              %n  a small count             %f  a score
//   %o  an offset             %t  milliseconds              %T %U  Unix milliseconds, and seconds
//   a|b  one of these words, where an empty one is none     N*word  that word N times
//   a,b  both words, as one for | and *
#include "tests/unit/write_generator.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"

#define NAME_COUNT 6000

static const char *const patterns[] = {
    "del %K %K",
    "unlink %k",
    "rename %k %k",
    "renamenx %k %k",
    "copy %k %k |replace",
    "expire %k %n |nx|xx|gt|lt",
    "pexpire %k %t",
    "expireat %k %U",
    "pexpireat %k %T",
    "persist %k",
    "flushall",
    "flushdb",

    "set %s %v|%n|%w |nx|xx |get |keepttl|px,%t|pxat,%T|ex,%n",
    "setnx %s %v",
    "setex %s %n %v",
    "psetex %s %t %v",
    "getset %s %n",
    "getdel %s",
    "getex %s |persist|px,%t|exat,%U",
    "mset %K %v %K %n",
    "msetnx %s %v %s %v",
    "incr %s",
    "decr %s",
    "incrby %s %i",
    "decrby %s %i",
    "incrbyfloat %s %f",
    "append %s %v",
    "setrange %s %o %v",
    "setbit %s %o 0|1",

    "lpush %l %m |%v|40*%m",
    "rpush %l %m |%v|40*%m",
    "lpushx %l %m|%v |%m",
    "rpushx %l %m|%v |%m",
    "lpop %l |%n|900",
    "rpop %l |%n|900",
    "lmpop 2 %l %l left|right |count,%n",
    "lmove %l %l left|right left|right",
    "rpoplpush %l %l",
    "ltrim %l 0|%n|%i -1|-3|%i",
    "lset %l %i %m|%v",
    "linsert %l before|after %m %v",
    "lrem %l 0|1|-1|2|-2 %m",
    "lfanout left|right 0|0|5000|5990|%n %m|%v %l %L %L",
    "lreset %l -1|%n -1|%n 3*%m",

    "badd %b %m %v |20*%m,%m",
    "bmergeex %b -1|%t %m %v",
    "brem %b %m %m",
    "bremrange %b start,%m|end,%m|startend,%m,%m|startend,n1,n11|startend,3,31",

    "hset %h %m %v|%n |20*%m,%n",
    "hmset %h %m %v",
    "hsetnx %h %m %v",
    "hmsetex %h -1|%t %m %v",
    "hmergeex %h -1|%t %m %v",
    "hincrby %h %m %i",
    "hincrbyfloat %h %m %f",
    "hdel %h %m |30*%m",

    "sadd %e %m|%n |20*%m",
    "srem %e %m |30*%m",
    "smove %e %e %m",
    "spop %e |%n|400",
    "sunionstore %e %e %e",
    "sinterstore %e %e %e",
    "sdiffstore %e %e %e",

    "zadd %z |nx|xx|gt|lt|incr %f %m",
    "zadd %z 20*%f,%m",
    "zincrby %z %f %m",
    "zrem %z %m |30*%m",
    "zpopmin %z |%n|300",
    "zpopmax %z |%n|300",
    "zmpop 2 %z %z min|max |count,%n",
    "zremrangebyrank %z %i,%i|100,150|-40,-20",
    "zremrangebyscore %z %f,%f|3,4",
    "zremrangebylex %z [n1 [n12",
    "zunionstore %z 2 %z %z|%e |weights,0.1,%f |aggregate,max",
    "zinterstore %z 2 %z %z|%e",
    "zdiffstore %z 2 %z %z",
    "zrangestore %z %z %i %i",
};

static size_t below(struct write_generator *generator, size_t bound)
{
    return random_below(&generator->random, bound);
}

static int put_key(char *at, struct write_generator *generator, char letter)
{
    bool is_anywhere = letter == 'K' || letter == 'L';
    char type = letter == 'L' ? 'l' : letter;
    if (generator->favourite.length > 0 && below(generator, 3) > 0)
        return sprintf(at, "%.*s", (int)generator->favourite.length, generator->favourite.data);
    if (type == 'k' || type == 'K' || below(generator, 50) == 0)
        type = GENERATED_TYPES[below(generator, sizeof(GENERATED_TYPES) - 1)];
    size_t tag = is_anywhere ? below(generator, GENERATED_TAGS) : generator->tag;
    return sprintf(at, "{%zu}%c%zu", tag, type, below(generator, GENERATED_KEYS_PER_TYPE));
}

static int put_bytes(char *at, struct write_generator *generator, size_t length)
{
    uint64_t word = random_next(&generator->random);
    for (size_t i = 0; i < length; i++)
        at[i] = (char)((word >> i % 56) + i / 56);
    return (int)length;
}

static int put_random(char *at, struct write_generator *generator, char letter)
{
    size_t name = below(generator, NAME_COUNT);
    switch (letter) {
    case 'm':
        // Each name has one form, so that names meet again.
        return sprintf(at, name % 500 == 0 ? "%0200zu" : name % 7 == 0 ? "n%zu" : "%zu", name);
    case 'v':
        return put_bytes(at, generator, below(generator, below(generator, 10) == 0 ? 3000 : 30));
    case 'w':
        return put_bytes(at, generator, 100000);
    case 'i':
        return sprintf(at, "%d", (int)below(generator, (size_t)2 * NAME_COUNT) - NAME_COUNT);
    case 'n':
        return sprintf(at, "%zu", below(generator, 9));
    case 'f':
        return sprintf(at, "%zu.%zu", below(generator, 100), below(generator, 10));
    case 'o':
        return sprintf(at, "%zu", below(generator, below(generator, 2) ? 110000 : 40));
    case 't':
        return sprintf(at, "%zu", 1 + name);
    case 'T':
        return sprintf(at, "%zu", generator->now_ms - 100 + name);
    case 'U':
        return sprintf(at, "%zu", (generator->now_ms + name) / 1000);
    default:
        return put_key(at, generator, letter);
    }
}

static struct bytes take_until(struct bytes *text, char separator)
{
    const char *end = memchr(text->data, separator, text->length);
    struct bytes taken = {text->data, end != NULL ? (size_t)(end - text->data) : text->length};
    *text = bytes_after(*text, taken.length + (end != NULL));
    return taken;
}

static void add_words(struct made_request *request, struct write_generator *generator,
                      struct bytes words)
{
    while (words.length > 0) {
        struct bytes word = take_until(&words, ',');
        char *at = request->text + request->length;
        size_t length = word.data[0] == '%' ? (size_t)put_random(at, generator, word.data[1])
                                            : (size_t)(bytes_copy(at, word) - at);
        CHECK(request->argc < REQUEST_MAX_ARGUMENTS);
        request->argv[request->argc++] = (struct bytes){at, length};
        request->length += length + sizeof("$1\r\n\r\n");
    }
}

void request_make(struct made_request *request, struct write_generator *generator,
                  const char *pattern)
{
    request->argc = 0;
    request->length = 0;
    for (struct bytes rest = bytes_of_text(pattern); rest.length > 0;) {
        struct bytes choices = take_until(&rest, ' ');
        size_t count = 1;
        for (size_t i = 0; i < choices.length; i++)
            count += choices.data[i] == '|';
        struct bytes words;
        size_t left = below(generator, count);
        do
            words = take_until(&choices, '|');
        while (left-- > 0);
        size_t times = 1;
        if (words.length > 1 && memchr(words.data + 1, '*', words.length - 1) != NULL)
            times = strtoul(take_until(&words, '*').data, NULL, 10);
        while (times-- > 0)
            add_words(request, generator, words);
    }
}

static bool suits(struct write_generator *generator, const char *pattern, bool in_transaction)
{
    if (strncmp(pattern, "flush", strlen("flush")) == 0)
        return !in_transaction && below(generator, 20) == 0;
    if (in_transaction && (strstr(pattern, "%K") != NULL || strstr(pattern, "%L") != NULL))
        return false;
    char type = strchr(pattern, '%')[1];
    if (type == 'k' || type == 'K')
        return below(generator, 4) == 0;
    return generator->favourite.length == 0 || type == generator->favourite_type;
}

void request_make_random(struct made_request *request, struct write_generator *generator,
                         bool in_transaction)
{
    const char *pattern;
    do
        pattern = patterns[below(generator, COUNT_OF(patterns))];
    while (!suits(generator, pattern, in_transaction));
    request_make(request, generator, pattern);
}

bool generator_covers(const char *command_name)
{
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        if (bytes_are_word((struct bytes){patterns[i], strcspn(patterns[i], " ")}, command_name))
            return true;
    }
    return false;
}
