#include "commands/algebra_source.h"

static struct collection source_collection(const struct source *source)
{
    return collection_of_key(&(struct key){.store = source->store, .entry = source->entry});
}

size_t source_size(const struct source *source)
{
    if (source->entry == NULL)
        return 0;
    struct collection collection = source_collection(source);
    return collection_count(&collection);
}

bool source_is_large(const struct source *source)
{
    if (source->entry == NULL)
        return false;
    struct collection collection = source_collection(source);
    return collection.pair != NULL || collection.tree.tag == ENCODING_HASHED;
}

// The tree in which a source's names are sought.
static struct collection names_of(const struct collection *collection)
{
    return collection->pair ? zset_index(collection) : *collection;
}

// False for a cell that is left over in an index.
static bool read_score(const struct collection *collection, const struct cell *cell, double *score)
{
    if (collection->pair != NULL)
        return zset_confirm(collection, cell, score);
    *score = collection->type == TYPE_ZSET ? cell_score(cell) : 1;
    return true;
}

void source_walk_start(struct source_walk *walk, const struct source *source)
{
    walk->left = 0;
    if (source->entry == NULL)
        return;
    walk->collection = source_collection(source);
    walk->names = names_of(&walk->collection);
    // An index that is mostly stale is not worth reading.
    if (collection_count(&walk->names) > 2 * collection_count(&walk->collection)) {
        walk->collection.pair = NULL;
        walk->names = walk->collection;
    }
    walk->cells = tree_walk_from(&walk->names.tree, tree_gap(&walk->names.tree, 0));
    walk->weight = source->weight;
    walk->left = collection_count(&walk->names);
    walk->is_hashed = walk->names.tree.tag == ENCODING_HASHED;
}

bool source_walk_next(struct source_walk *walk)
{
    while (walk->left > 0) {
        walk->left--;
        struct cell cell = tree_walk_next(&walk->cells, RIGHT);
        if (read_score(&walk->collection, &cell, &walk->score)) {
            walk->name = collection_name(&walk->names, &cell, &walk->key);
            walk->score = zero_if_nan(walk->weight * walk->score);
            return true;
        }
    }
    return false;
}

bool source_find(struct source *source, const struct source_walk *walk, double *score)
{
    if (source->entry == NULL)
        return false;
    struct collection collection = source_collection(source);
    struct collection names = names_of(&collection);
    if (walk->is_hashed && names.tree.tag == ENCODING_HASHED) {
        if (!tree_seek_onward(&names.tree, &walk->key, &source->finger))
            return false;
    } else {
        struct lookup lookup;
        if (!collection_find(&names, walk->name, &lookup))
            return false;
        source->finger = lookup.place;
    }
    struct cell cell = tree_cell(source->finger);
    return read_score(&collection, &cell, score);
}
