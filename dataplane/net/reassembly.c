#include "net/reassembly.h"

static uint32_t fragment_end(const struct fragment *fragment)
{
    return fragment->seq + fragment->payload.length;
}

void fragment_pool_init(struct fragment_pool *pool, struct fragment *fragments, uint32_t count)
{
    *pool = (struct fragment_pool){.share = (count + 1) / 2};
    for (uint32_t i = count; i-- > 0;) {
        fragments[i].next = pool->free;
        pool->free = &fragments[i];
    }
}

void fragment_pool_sweep(struct fragment_pool *pool)
{
    while (pool->retired != NULL) {
        struct fragment *fragment = pool->retired;
        pool->retired = fragment->next;
        rte_pktmbuf_free(fragment->payload.frame);
        fragment->next = pool->free;
        pool->free = fragment;
        pool->used--;
    }
}

static void retire(struct reassembly *reassembly, struct fragment_pool *pool,
                   struct fragment **link)
{
    struct fragment *fragment = *link;
    *link = fragment->next;
    fragment->next = pool->retired;
    pool->retired = fragment;
    reassembly->count--;
}

enum reassembly_result reassembly_add(struct reassembly *reassembly, struct fragment_pool *pool,
                                      uint32_t seq, struct frame_range payload)
{
    // Starts and ends both rise along the list: no fragment lies inside another.
    uint32_t end = seq + payload.length;
    struct fragment **link = &reassembly->first;
    if (*link != NULL && !seq_before(seq, fragment_end(reassembly->last)))
        link = &reassembly->last->next;
    for (; *link != NULL && !seq_after((*link)->seq, seq); link = &(*link)->next) {
        if (!seq_before(fragment_end(*link), end)) {
            reassembly->latest_seq = seq;
            return REASSEMBLY_DUPLICATE;
        }
        if ((*link)->seq == seq)
            break;
    }
    struct fragment *fragment = pool->free;
    if (fragment == NULL || reassembly->count >= pool->share)
        return REASSEMBLY_FULL;
    pool->free = fragment->next;
    pool->used++;

    while (*link != NULL && !seq_after(fragment_end(*link), end))
        retire(reassembly, pool, link);
    rte_pktmbuf_refcnt_update(payload.frame, 1);
    *fragment = (struct fragment){.next = *link, .payload = payload, .seq = seq};
    *link = fragment;
    if (fragment->next == NULL)
        reassembly->last = fragment;
    reassembly->count++;
    reassembly->latest_seq = seq;
    return REASSEMBLY_KEPT;
}

bool reassembly_take(struct reassembly *reassembly, struct fragment_pool *pool, uint32_t seq,
                     struct frame_range *payload)
{
    while (reassembly->first != NULL && !seq_after(reassembly->first->seq, seq)) {
        const struct fragment *fragment = reassembly->first;
        retire(reassembly, pool, &reassembly->first);
        if (seq_after(fragment_end(fragment), seq)) {
            *payload = fragment->payload;
            frame_range_skip(payload, seq - fragment->seq);
            return true;
        }
    }
    return false;
}

void reassembly_clear(struct reassembly *reassembly, struct fragment_pool *pool)
{
    while (reassembly->first != NULL)
        retire(reassembly, pool, &reassembly->first);
}

unsigned reassembly_blocks(const struct reassembly *reassembly,
                           struct seq_range blocks[TCP_MAX_SACK_BLOCKS])
{
    struct seq_range others[TCP_MAX_SACK_BLOCKS];
    unsigned other_count = 0;
    unsigned count = 0;
    for (const struct fragment *at = reassembly->first; at != NULL;) {
        struct seq_range block = {at->seq, at->seq};
        for (; at != NULL && !seq_after(at->seq, block.end); at = at->next)
            block.end = fragment_end(at);
        if (reassembly->latest_seq - block.start < block.end - block.start)
            blocks[count++] = block;
        else
            others[other_count++ % TCP_MAX_SACK_BLOCKS] = block;
    }
    while (count < TCP_MAX_SACK_BLOCKS && other_count > 0)
        blocks[count++] = others[--other_count % TCP_MAX_SACK_BLOCKS];
    return count;
}
