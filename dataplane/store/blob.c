#include "store/blob.h"

#include <sys/param.h>

#define LEAF_SIZE 2048
#define LEAF_CAPACITY (LEAF_SIZE - sizeof(struct node))

static char *leaf_bytes(const struct node *leaf)
{
    return (char *)leaf->link;
}

size_t blob_room(size_t length)
{
    // The last leaf may be reallocated, and each level may gain an inner node.
    return length + length / 64 + MIN(length + 64, LEAF_SIZE) / 4 + 64 +
           (length > LEAF_CAPACITY ? ROPE_INNER_SIZE : 0);
}

static struct bytes fill_leaf(struct node *leaf, struct bytes bytes, size_t count)
{
    char *to = leaf_bytes(leaf) + leaf->weight;
    leaf->weight += count;
    if (bytes.data == NULL) {
        memset(to, 0, count);
        return (struct bytes){NULL, bytes.length - count};
    }
    memcpy(to, bytes.data, count);
    return bytes_after(bytes, count);
}

void blob_append(const struct rope *blob, struct bytes bytes)
{
    struct node *last = rope_end(blob, RIGHT);
    if (last != NULL) {
        size_t count = MIN(bytes.length, LEAF_CAPACITY - last->weight);
        size_t used = sizeof(*last) + last->weight;
        if (used + count > arena_class_of(blob->arena, last)->size) {
            bool is_root = last->parent == blob->owner;
            last = node_resize(blob->arena, last, used + count, used);
            if (is_root)
                *blob->root = arena_ref_of(blob->arena, last);
        }
        bytes = fill_leaf(last, bytes, count);
        rope_reweigh(blob, last, (int64_t)count);
    }
    while (bytes.length > 0) {
        size_t count = MIN(bytes.length, LEAF_CAPACITY);
        struct node *leaf = node_create(blob->arena, sizeof(*leaf) + count);
        bytes = fill_leaf(leaf, bytes, count);
        rope_insert(blob, last, RIGHT, leaf);
        last = leaf;
    }
}

struct node *blob_create(struct arena *arena, struct bytes bytes)
{
    arena_ref root = 0;
    blob_append(&(struct rope){arena, &root, 0}, bytes);
    return node_at(arena, root);
}

void blob_overwrite(const struct rope *blob, size_t offset, struct bytes bytes)
{
    CHECK(*blob->root != 0);
    struct value_reader reader =
        value_read(value_of_blob(blob->arena, *blob->root), offset, bytes.length);
    while (bytes.length > 0) {
        struct bytes piece = value_next(&reader);
        CHECK(piece.data != NULL && piece.length > 0);
        memcpy((char *)piece.data, bytes.data, piece.length);
        bytes = bytes_after(bytes, piece.length);
    }
}

static struct rope rope_of_value(struct value *value)
{
    return (struct rope){value->arena, &value->blob, node_at(value->arena, value->blob)->parent};
}

struct value_reader value_read(struct value value, size_t offset, size_t length)
{
    struct value_reader reader = {value, {NULL, offset}, length};
    if (value.blob != 0 && length > 0) {
        struct rope rope = rope_of_value(&value);
        reader.place = rope_seek(&rope, offset);
    }
    return reader;
}

struct bytes value_next(struct value_reader *reader)
{
    if (reader->left == 0)
        return BYTES("");
    struct rope_place *place = &reader->place;
    struct bytes piece;
    if (place->leaf == NULL) {
        piece = (struct bytes){reader->value.bytes.data + place->offset, reader->left};
    } else {
        if (place->offset == place->leaf->weight) {
            struct rope rope = rope_of_value(&reader->value);
            *place = (struct rope_place){rope_neighbour(&rope, place->leaf, RIGHT), 0};
        }
        piece = (struct bytes){leaf_bytes(place->leaf) + place->offset,
                               MIN(reader->left, place->leaf->weight - place->offset)};
    }
    place->offset += piece.length;
    reader->left -= piece.length;
    return piece;
}

void value_copy(struct value value, size_t offset, size_t length, void *to)
{
    struct value_reader reader = value_read(value, offset, length);
    for (char *at = to; reader.left > 0;) {
        struct bytes piece = value_next(&reader);
        at = mempcpy(at, piece.data, piece.length);
    }
}

int value_compare(struct value a, struct value b)
{
    size_t shared = MIN(a.bytes.length, b.bytes.length);
    struct value_reader a_reader = value_read(a, 0, shared);
    struct value_reader b_reader = value_read(b, 0, shared);
    struct bytes a_piece = BYTES("");
    struct bytes b_piece = BYTES("");
    while (shared > 0) {
        if (a_piece.length == 0)
            a_piece = value_next(&a_reader);
        if (b_piece.length == 0)
            b_piece = value_next(&b_reader);
        size_t count = MIN(a_piece.length, b_piece.length);
        int order = memcmp(a_piece.data, b_piece.data, count);
        if (order != 0)
            return order;
        a_piece = bytes_after(a_piece, count);
        b_piece = bytes_after(b_piece, count);
        shared -= count;
    }
    return (a.bytes.length > b.bytes.length) - (a.bytes.length < b.bytes.length);
}
