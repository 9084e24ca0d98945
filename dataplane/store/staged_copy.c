#include "store/staged_copy.h"

bool staged_copy_suits(const struct key *from, const struct store *target)
{
    return from->entry->rooted && from->store != target && target->staged == 0 &&
           (watch_room(&from->keyspace->watches) == 0 ||
            from->store->arena.free_page_count > arena_pages_for(0)) &&
           node_tree_size_up_to(&from->store->arena, *from->entry->root, STAGED_COPY_SLICE) >
               STAGED_COPY_SLICE;
}

void staged_copy_start(struct staged_copy *copy, const struct key *from, struct keyspace *target)
{
    struct keyspace *source = from->keyspace;
    struct store *store = target->store;
    watch_add(&source->watches, &from->store->arena, from->hash);
    *copy = (struct staged_copy){
        .source = source,
        .target = target,
        .hash = from->hash,
        .version = watch_version(&source->watches, from->hash),
        .source_flush_count = source->flush_count,
        .target_flush_count = target->flush_count,
    };
    struct node *root = node_copy_alone(&store->arena, &from->store->arena, *from->entry->root);
    store->staged = arena_ref_of(&store->arena, root);
    store->stager = target;
}

bool staged_copy_is_current(const struct staged_copy *copy)
{
    return copy->version == watch_version(&copy->source->watches, copy->hash) &&
           copy->source_flush_count == copy->source->flush_count &&
           copy->target_flush_count == copy->target->flush_count;
}

bool staged_copy_advance(const struct staged_copy *copy, const struct key *from)
{
    struct arena *arena = &copy->target->store->arena;
    size_t before = arena->used_bytes;
    bool is_whole =
        node_copy_children(arena, node_at(arena, copy->target->store->staged), &from->store->arena,
                           *from->entry->root, before + STAGED_COPY_SLICE);
    counter_add(&copy->target->quota.staged, arena->used_bytes - before);
    return is_whole;
}

void staged_copy_finish(struct staged_copy *copy, const struct key *from, struct key *to)
{
    struct arena *arena = &copy->target->store->arena;
    key_put_rooted(to, from->entry->type, entry_expiry(from->entry));
    node_attach(arena, to->entry, to->entry->root, node_at(arena, copy->target->store->staged));
    copy->target->store->staged = 0;
    staged_copy_end(copy);
}

void staged_copy_end(struct staged_copy *copy)
{
    if (copy->source == NULL)
        return;
    watch_remove(&copy->source->watches, &copy->source->store->arena, copy->hash);
    if (copy->target_flush_count == copy->target->flush_count) {
        counter_set(&copy->target->quota.staged, 0);
        keyspace_enter(copy->target);
        node_discard(&copy->target->store->arena, copy->target->store->staged);
        copy->target->store->staged = 0;
    }
    copy->source = NULL;
}
