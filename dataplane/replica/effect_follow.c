#include "replica/effect_follow.h"

#include "commands/list_key.h"
#include "replica/effect_piece.h"

// With nothing sent, the next piece is a first one, which replaces whatever the target has.
static bool has_sent_any(const struct effect_store *own)
{
    return own->copy.unfinished.is_open && own->copy.unfinished.sent > 0;
}

void follow_keep(struct effect_store *own, const struct key *key, struct index_range kept)
{
    struct unfinished *unfinished = &own->copy.unfinished;
    if (kept.first == 0 && kept.count >= unfinished->sent)
        return;
    kept.count = MIN(kept.count, unfinished->sent - MIN(unfinished->sent, kept.first));
    unfinished->sent = kept.count;
    writer_range(&own->pieces, KIND_KEEP | KIND_UNFINISHED, unfinished->slot, key, kept);
    writer_emit(&own->pieces, EFFECT_COPY);
}

void follow_cut(struct effect_store *own, const struct key *key, struct index_range range)
{
    struct unfinished *unfinished = &own->copy.unfinished;
    size_t sent = unfinished->sent;
    // Without the elements beyond its part, the target's ranks are the primary's.
    struct index_range beyond = {sent, UINT32_MAX};
    writer_range(&own->pieces, KIND_CUT | KIND_UNFINISHED, unfinished->slot, key, beyond);
    writer_range(&own->pieces, KIND_CUT | KIND_UNFINISHED, unfinished->slot, key, range);
    writer_emit(&own->pieces, EFFECT_COPY);
    unfinished->sent -= MIN(range.count, sent - MIN(sent, range.first));
}

// The key as it is after room was made for `bytes`. False if it has been evicted.
static bool reserve(struct effect_store *own, struct key *key, size_t bytes)
{
    writer_reserve(&own->pieces, bytes);
    key->entry = index_find(&key->keyspace->index, key->hash, key->name);
    if (key->entry == NULL)
        writer_emit(&own->pieces, EFFECT_COPY);
    return key->entry != NULL;
}

void follow_push(struct effect_store *own, const struct key *changed)
{
    struct key key = *changed;
    if (!has_sent_any(own) || !reserve(own, &key, piece_measure(&key, 0, 1).bytes))
        return;
    writer_push(&own->pieces, KIND_UNFINISHED, own->copy.unfinished.slot, &key, 0, 0);
    piece_write(&own->pieces, &key, (struct piece){.count = 1});
    writer_emit(&own->pieces, EFFECT_COPY);
    own->copy.unfinished.sent++;
}

void follow_capped_push(struct effect_store *own, const struct key *changed, enum side side,
                        size_t old_length)
{
    struct key key = *changed;
    if (!reserve(own, &key, 0))
        return;
    size_t length = value_size(&key);
    if (side == LEFT)
        follow_push(own, &key);
    if (own->copy.unfinished.is_open)
        follow_keep(own, &key,
                    (struct index_range){side == LEFT ? 0 : old_length + 1 - length, length});
}

void follow_loss(struct effect_store *own, size_t count)
{
    own->copy.unfinished.sent -= MIN(own->copy.unfinished.sent, count);
}

void follow_name(struct effect_store *own, const struct key *changed, struct bytes name,
                 bool may_have_gone)
{
    static const char *const removers[] = {
        [TYPE_HASH] = "hdel", [TYPE_SET] = "srem", [TYPE_ZSET] = "zrem", [TYPE_BTREE] = "brem"};
    struct key key = *changed;
    if (!has_sent_any(own) || !reserve(own, &key, name.length))
        return;
    unsigned slot = own->copy.unfinished.slot;
    struct piece piece = piece_of_name(&key, name);
    if (piece.count == 0 && may_have_gone) {
        struct bytes argv[] = {bytes_of_text(removers[key.entry->type]), key.name, name};
        struct replay replay = {0, argv, COUNT_OF(argv), 1, true};
        writer_command(&own->pieces, KIND_UNFINISHED, slot, &key, &replay);
    } else if (piece.count > 0 && reserve(own, &key, piece.bytes)) {
        piece_open(&own->pieces, slot, &key, 0);
        piece_write(&own->pieces, &key, piece);
        // A new score may have moved it out of the target's part.
        follow_loss(own, key.entry->type == TYPE_ZSET);
    }
    writer_emit(&own->pieces, EFFECT_COPY);
}

void follow_bytes(struct effect_store *own, const struct key *changed, struct index_range range)
{
    struct key key = *changed;
    size_t sent = own->copy.unfinished.sent;
    size_t count = MIN(range.count, sent - MIN(sent, range.first));
    if (count == 0 || !reserve(own, &key, count))
        return;
    piece_open(&own->pieces, own->copy.unfinished.slot, &key, 0);
    piece_write(&own->pieces, &key, (struct piece){range.first, count, count});
    writer_emit(&own->pieces, EFFECT_COPY);
}

size_t follow_count_matches(const struct effect_store *own, const struct key *key,
                            struct bytes sought, int64_t limit)
{
    struct rope list = list_of_key(key);
    struct element element = element_of_bytes(sought);
    size_t sent = own->copy.unfinished.sent;
    uint64_t left = limit == 0 ? UINT64_MAX : limit < 0 ? -(uint64_t)limit : (uint64_t)limit;
    struct list_reader reader = limit < 0 ? list_read(&list, RIGHT, 0, list_length(&list))
                                          : list_read(&list, LEFT, 0, sent);
    size_t count = 0;
    while (left > 0 && list_next_run(&reader)) {
        uint8_t offsets[BLOCK_MAX_ELEMENTS];
        size_t found = list_match_run(&reader, &element, offsets);
        for (size_t i = 0; i < found && left > 0; i++, left--)
            count += reader.position + offsets[i] < sent;
    }
    return count;
}

void follow_command(struct effect_store *own, const struct key *changed, const struct call *call,
                    const int64_t *number, int64_t growth)
{
    struct key key = *changed;
    if (!has_sent_any(own) || !reserve(own, &key, writer_request_size(call)))
        return;
    struct replay replay = {0, call->argv, call->argc, 1, true};
    struct bytes argv[4];
    char text[DECIMAL_ROOM];
    if (number != NULL) {
        memcpy(argv, call->argv, sizeof(argv));
        argv[2] = (struct bytes){text, decimal_format(text, *number)};
        replay.argv = argv;
    }
    writer_command(&own->pieces, KIND_UNFINISHED, own->copy.unfinished.slot, &key, &replay);
    writer_emit(&own->pieces, EFFECT_COPY);
    own->copy.unfinished.sent += growth;
}
