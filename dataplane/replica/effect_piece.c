#include "replica/effect_piece.h"

#include "commands/list_key.h"
#include "store/string_value.h"
#include "store/zset.h"

// A cell counts for this much more than its bytes, since it takes the reader a search.
#define CELL_COST 48
#define ID_SIZE (1 + sizeof(int64_t))

size_t value_size(const struct key *key)
{
    if (key->entry->type == TYPE_STRING)
        return string_get(key).bytes.length;
    if (key->entry->type == TYPE_LIST)
        return node_at(&key->store->arena, *key->entry->root)->weight;
    struct collection collection = collection_of_key(key);
    return collection_count(&collection);
}

// Each of these goes through up to `piece->count` elements while it has under `limit` bytes, and
// sets the count and the bytes to what it took. It writes them if there is a writer.
static void pass_list(struct effect_writer *writer, const struct key *key, struct piece *piece,
                      size_t limit)
{
    struct rope list = list_of_key(key);
    struct list_reader reader = list_read(&list, LEFT, piece->first, piece->count);
    piece->count = 0;
    while (piece->bytes < limit && list_next_run(&reader)) {
        piece->count += reader.count;
        if (writer == NULL && reader.block->format == BLOCK_IDS) {
            piece->bytes += reader.count * ID_SIZE;
            continue;
        }
        struct element elements[BLOCK_MAX_ELEMENTS];
        block_read(list.arena, reader.block, reader.first, reader.count, elements);
        for (size_t i = 0; i < reader.count; i++) {
            if (writer != NULL)
                writer_element(writer, list.arena, &elements[i]);
            else
                piece->bytes += VARINT_MAX_SIZE + elements[i].length;
        }
    }
}

static void pass_collection(struct effect_writer *writer, const struct key *key,
                            struct piece *piece, size_t limit)
{
    struct collection collection = collection_of_key(key);
    struct tree_walk walk =
        tree_walk_from(&collection.tree, tree_gap(&collection.tree, piece->first));
    size_t most = piece->count;
    for (piece->count = 0; piece->count < most && piece->bytes < limit; piece->count++) {
        struct cell cell = tree_walk_next(&walk, RIGHT);
        struct tree_key room;
        struct value name = collection_name(&collection, &cell, &room);
        struct value value = cell_value(&key->store->arena, &cell);
        piece->bytes += CELL_COST + name.bytes.length + value.bytes.length;
        if (writer == NULL)
            continue;
        writer_text(writer, name);
        if (collection.type == TYPE_ZSET)
            writer_word(writer, cell_lead(&cell));
        else if (collection.type != TYPE_SET)
            writer_text(writer, value);
    }
}

struct piece piece_measure(const struct key *key, size_t first, size_t limit)
{
    struct piece piece = {first, value_size(key) - first, 0};
    if (key->entry->type == TYPE_STRING || piece.count == 0)
        piece.bytes = piece.count = MIN(piece.count, limit);
    else if (key->entry->type == TYPE_LIST)
        pass_list(NULL, key, &piece, limit);
    else
        pass_collection(NULL, key, &piece, limit);
    return piece;
}

void piece_open(struct effect_writer *writer, unsigned slot, const struct key *key, unsigned flags)
{
    writer_step(writer, KIND_PIECE | KIND_UNFINISHED, slot, key);
    writer_byte(writer, flags);
    writer_byte(writer, key->entry->type);
    if (flags & PIECE_LAST) {
        writer_number(writer, (uint64_t)entry_expiry(key->entry) + 1);
        writer_number(writer, value_size(key));
    }
}

void piece_write(struct effect_writer *writer, const struct key *key, struct piece piece)
{
    if (key->entry->type == TYPE_STRING) {
        writer_number(writer, piece.first);
        writer_value_range(writer, string_get(key), piece.first, piece.count);
    } else if (piece.count > 0) {
        (key->entry->type == TYPE_LIST ? pass_list : pass_collection)(writer, key, &piece,
                                                                      SIZE_MAX);
    }
}

struct piece piece_of_name(const struct key *key, struct bytes name)
{
    struct collection collection = collection_of_key(key);
    struct member member;
    if (collection.type == TYPE_ZSET) {
        if (zset_find(&collection, value_of_bytes(name), &member))
            return piece_measure(key, zset_rank(&collection, &member), 1);
    } else if (collection_find(&collection, value_of_bytes(name), &member.lookup)) {
        return piece_measure(key, tree_rank(&collection.tree, member.lookup.place), 1);
    }
    return (struct piece){0};
}
