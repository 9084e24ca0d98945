#include "store/staged_copy.h"

bool staged_copy_suits(const struct key *from, const struct store *target)
{
    return from->entry->rooted && from->store != target && target->staged == 0 &&
           node_tree_size_up_to(&from->store->arena, *from->entry->root, STAGED_COPY_SLICE) >
               STAGED_COPY_SLICE;
}

void staged_copy_start(struct staged_copy *copy, const struct key *from, struct store *target)
{
    struct store *source = from->store;
    watch_add(&source->watches, from->hash);
    *copy = (struct staged_copy){
        .source = source,
        .target = target,
        .hash = from->hash,
        .version = watch_version(&source->watches, from->hash),
        .source_flush_count = source->flush_count,
        .target_flush_count = target->flush_count,
    };
    struct node *root = node_copy_alone(&target->arena, &source->arena, *from->entry->root);
    target->staged = arena_ref_of(&target->arena, root);
}

bool staged_copy_is_current(const struct staged_copy *copy)
{
    return copy->version == watch_version(&copy->source->watches, copy->hash) &&
           copy->source_flush_count == copy->source->flush_count &&
           copy->target_flush_count == copy->target->flush_count;
}

bool staged_copy_advance(const struct staged_copy *copy, const struct key *from)
{
    struct arena *arena = &copy->target->arena;
    return node_copy_children(arena, node_at(arena, copy->target->staged), &copy->source->arena,
                              *from->entry->root, arena->used_bytes + STAGED_COPY_SLICE);
}

void staged_copy_finish(struct staged_copy *copy, const struct key *from, struct key *to)
{
    struct arena *arena = &copy->target->arena;
    key_put_rooted(to, from->entry->type, entry_expiry(from->entry));
    node_attach(arena, to->entry, to->entry->root, node_at(arena, copy->target->staged));
    copy->target->staged = 0;
    staged_copy_end(copy);
}

void staged_copy_end(struct staged_copy *copy)
{
    if (copy->source == NULL)
        return;
    watch_remove(&copy->source->watches, copy->hash);
    if (copy->target_flush_count == copy->target->flush_count) {
        node_discard(&copy->target->arena, copy->target->staged);
        copy->target->staged = 0;
    }
    copy->source = NULL;
}
