// A core's memory: 16 KB pages, each cut into the equal pieces of one size class.
//
// Allocation never fails, evicts or moves anything. A writer first calls arena_reserve with the
// most that it may allocate, and gives up, having changed nothing, if that is refused. Between
// writes, arena_compact empties a page into the holes of its class, so that memory freed in one
// class returns to all. Allocation and release are O(1).
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "base/compiler.h"
#include "base/counter.h"

#define ARENA_PAGE_SIZE 16384
#define ARENA_MAX_SIZE ((size_t)256 << 30)
#define ARENA_MAX_CLASSES 144
#define ARENA_SEGMENT_SIZE 4096

// A piece's offset, in units that grow with the arena (4 bytes up to 16 GB). 0 is no piece.
typedef uint32_t arena_ref;

// A page holds one kind of piece, so that pieces need not say what they are.
enum arena_family {
    ARENA_ENTRY,
    ARENA_NODE,
    ARENA_SEGMENT,
    ARENA_FAMILIES,
};

struct arena_page {
    uint32_t next; // in its class's ring of pages with holes, or in the free list
    uint32_t previous;
    uint16_t hole;  // offset of the first freed piece, which holds that of the next
    uint16_t fresh; // offset of the first piece that was never used
    uint16_t used;
    uint16_t class_id;
};

struct arena_class {
    uint32_t open; // the page to allocate from; 0 if all are full
    uint16_t size;
    uint16_t per_page;
    uint64_t holes;
    enum arena_family family;
    uint32_t spare; // sanitizer build: pieces that may be allocated outside the reservation
};

// Pieces are charged to the account that is current. Free them under the same one.
struct arena_account {
    struct counter used_bytes;
    struct counter allocated_bytes; // since the start
    arena_ref garbage;              // trees waiting to be freed: see node.h
    LIST_ENTRY(arena_account) peers;
};

struct arena {
    char *base;
    unsigned ref_shift;
    uint32_t free_page_count;
    struct arena_page *pages;
    uint32_t page_count;
    uint32_t first_page; // the page table comes before it
    uint32_t fresh_page; // from here on, pages are free unless lent
    uint32_t free_list;
    uint32_t lent_page_count;
    uint32_t given_page_count; // those of them that will not come back
    struct arena_account *account;
    LIST_HEAD(, arena_account) littered; // those with garbage
    size_t used_bytes;
    size_t reserved_bytes;    // sanitizer build: what is left of the reservation
    uint64_t allocated_bytes; // since the start
    uint64_t sparse[(ARENA_MAX_CLASSES + 63) / 64]; // classes that may be worth compacting
    unsigned class_count;
    struct arena_class classes[ARENA_MAX_CLASSES];
    uint8_t class_of_size[ARENA_FAMILIES][ARENA_PAGE_SIZE / 4 + 1];
};

// `memory` is zeroed and aligned to a page.
void arena_init(struct arena *arena, void *memory, size_t size);
// Frees every piece, in constant time. Lent pages stay lent. The caller clears the accounts.
void arena_reset(struct arena *arena);

static inline bool arena_has_garbage(const struct arena *arena)
{
    return !LIST_EMPTY(&arena->littered);
}

static inline void *arena_at(const struct arena *arena, arena_ref ref)
{
    return arena->base + ((size_t)ref << arena->ref_shift);
}

static inline arena_ref arena_ref_of(const struct arena *arena, const void *piece)
{
    return (size_t)((const char *)piece - arena->base) >> arena->ref_shift;
}

static inline const struct arena_class *arena_class_of(const struct arena *arena, const void *piece)
{
    size_t page = (size_t)((const char *)piece - arena->base) / ARENA_PAGE_SIZE;
    return &arena->classes[arena->pages[page].class_id];
}

// The size of the piece that a request for `size` bytes gets.
static inline size_t arena_round(const struct arena *arena, enum arena_family family, size_t size)
{
    return arena->classes[arena->class_of_size[family][(size + 3) / 4]].size;
}

// The free pages that it takes to allocate pieces of `bytes` in all, as rounded, whatever their
// sizes: each class may start a page, and leave up to a sixteenth of each unused.
static inline size_t arena_pages_for(size_t bytes)
{
    return ARENA_MAX_CLASSES + (bytes + bytes / 8) / ARENA_PAGE_SIZE;
}

// The sanitizer build stops a writer that allocates more than it reserved.
void arena_audit_start(struct arena *arena, size_t bytes, uint32_t spare_in_each_class);

// Whether pieces of `bytes` in all can be allocated now. Beyond those, two pieces of each class are
// covered, so a value that grows through the classes counts only at its final size. A piece that
// is freed makes room only for one of the same class.
static inline bool arena_reserve(struct arena *arena, size_t bytes)
{
    if (arena->free_page_count < arena_pages_for(bytes))
        return false;
#ifdef __SANITIZE_ADDRESS__
    arena_audit_start(arena, bytes, 2);
#endif
    return true;
}

// For one optional piece, such as a smaller copy of a sparse node, with or without a reservation.
// A write that takes many of these and also allocates other pieces must reserve for them all.
static inline bool arena_reserve_more(struct arena *arena, size_t bytes)
{
    arena->reserved_bytes += bytes;
    return arena->free_page_count >= arena_pages_for(bytes);
}

// `size` is ARENA_PAGE_SIZE at most. Entries are aligned to 4 bytes, and the rest to 16.
void *arena_alloc(struct arena *arena, enum arena_family family, size_t size);
void arena_free(struct arena *arena, void *piece);

// Whole pages for other uses, which compaction leaves alone. Reserve them first.
void *arena_lend_page(struct arena *arena);
void arena_return_page(struct arena *arena, void *page);
void *arena_give_page(struct arena *arena);

// What values and buffers can use.
static inline uint64_t arena_capacity(const struct arena *arena)
{
    return (uint64_t)(arena->page_count - arena->first_page - FIELD_PEEK(arena->given_page_count)) *
           ARENA_PAGE_SIZE;
}

// Told of each piece after it is copied, to mend what points at it.
typedef void arena_mover(void *context, enum arena_family family, void *from, void *to);
// Frees one page by moving its pieces. False if no class has the holes for that.
bool arena_compact(struct arena *arena, arena_mover *moved, void *context);

// Aborts if the arena's books do not add up.
void arena_check(const struct arena *arena);
