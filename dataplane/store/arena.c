#include "store/arena.h"

#include <sanitizer/asan_interface.h>
#include <string.h>
#include <sys/param.h>

#define NO_HOLE UINT16_MAX
#define CLASS_FREE (UINT16_MAX - 1)
#define CLASS_LENT UINT16_MAX
#define SMALLEST_ENTRY 8
#define SMALLEST_NODE 16
#define VICTIM_SAMPLES 8

// Entries have fine steps, since rounding is most of a small string's overhead. Nodes grow by
// reallocation, so coarse steps spare them copies, and keep them on cache lines.
static size_t class_step(enum arena_family family, size_t size)
{
    if (family == ARENA_NODE)
        return size <= 128 ? 16 : size <= 256 ? 32 : 64;
    return size <= 128 ? 4 : size <= 256 ? 8 : size <= 512 ? 16 : 32;
}

static size_t class_size_for(enum arena_family family, size_t size, size_t unit)
{
    if (family == ARENA_SEGMENT)
        return ARENA_SEGMENT_SIZE;
    size = MAX(size, family == ARENA_NODE ? SMALLEST_NODE : SMALLEST_ENTRY);
    if (size <= 1024)
        return roundup(size, MAX(class_step(family, size), unit));
    // Few fit in a page, so each takes its whole share of it.
    size_t alignment = MAX(unit, family == ARENA_NODE ? 16 : 4);
    return ARENA_PAGE_SIZE / (ARENA_PAGE_SIZE / roundup(size, alignment)) / alignment * alignment;
}

static void add_classes(struct arena *arena, enum arena_family family)
{
    size_t largest = family == ARENA_SEGMENT ? ARENA_SEGMENT_SIZE : ARENA_PAGE_SIZE;
    size_t class_size = 0;
    for (size_t size = 0; size <= largest; size += 4) {
        if (size > class_size || class_size == 0) {
            class_size = class_size_for(family, size, (size_t)1 << arena->ref_shift);
            CHECK(arena->class_count < ARENA_MAX_CLASSES);
            arena->classes[arena->class_count++] = (struct arena_class){
                .size = class_size, .per_page = ARENA_PAGE_SIZE / class_size, .family = family};
        }
        arena->class_of_size[family][size / 4] = arena->class_count - 1;
    }
}

void arena_init(struct arena *arena, void *memory, size_t size)
{
    CHECK(size <= ARENA_MAX_SIZE);
    *arena = (struct arena){
        .base = memory, .pages = memory, .page_count = size / ARENA_PAGE_SIZE, .ref_shift = 2};
    while (size >> arena->ref_shift > (size_t)UINT32_MAX + 1)
        arena->ref_shift++;
    arena->first_page = howmany(arena->page_count * sizeof(struct arena_page), ARENA_PAGE_SIZE);
    for (enum arena_family family = 0; family < ARENA_FAMILIES; family++)
        add_classes(arena, family);
    arena_reset(arena);
}

void arena_reset(struct arena *arena)
{
    arena->fresh_page = arena->first_page;
    arena->free_list = 0;
    arena->free_page_count = arena->page_count - arena->first_page - arena->lent_page_count;
    LIST_INIT(&arena->littered);
    arena->used_bytes = 0;
    for (unsigned i = 0; i < arena->class_count; i++) {
        arena->classes[i].open = 0;
        arena->classes[i].holes = 0;
    }
}

static char *page_memory(const struct arena *arena, uint32_t number)
{
    return arena->base + (size_t)number * ARENA_PAGE_SIZE;
}

static uint32_t take_page(struct arena *arena, uint16_t class_id)
{
    CHECK(arena->free_page_count > 0);
    arena->free_page_count--;
    uint32_t number = arena->free_list;
    if (number != 0) {
        arena->free_list = arena->pages[number].next;
    } else {
        do
            number = arena->fresh_page++;
        while (arena->pages[number].class_id == CLASS_LENT);
    }
    arena->pages[number] = (struct arena_page){.hole = NO_HOLE, .class_id = class_id};
    return number;
}

static void release_page(struct arena *arena, uint32_t number)
{
    arena->free_page_count++;
    arena->pages[number].class_id = CLASS_FREE;
    if (number < arena->fresh_page) {
        arena->pages[number].next = arena->free_list;
        arena->free_list = number;
    }
}

// A page that joins the ring is used first: it is the fullest, and its hole is still in the cache.
static void ring_join(struct arena *arena, struct arena_class *class, uint32_t number)
{
    struct arena_page *page = &arena->pages[number];
    page->next = class->open ? class->open : number;
    page->previous = class->open ? arena->pages[class->open].previous : number;
    arena->pages[page->next].previous = number;
    arena->pages[page->previous].next = number;
    class->open = number;
}

static void ring_leave(struct arena *arena, struct arena_class *class, uint32_t number)
{
    const struct arena_page *page = &arena->pages[number];
    arena->pages[page->next].previous = page->previous;
    arena->pages[page->previous].next = page->next;
    if (class->open == number)
        class->open = page->next == number ? 0 : page->next;
}

static uint16_t hole_after(const char *hole)
{
    ASAN_UNPOISON_MEMORY_REGION(hole, sizeof(uint16_t));
    return *(const uint16_t *)hole;
}

static void *take_piece(struct arena *arena, struct arena_class *class)
{
    if (class->open == 0) {
        ring_join(arena, class, take_page(arena, class - arena->classes));
        class->holes += class->per_page;
    }
    struct arena_page *page = &arena->pages[class->open];
    char *piece = page_memory(arena, class->open);
    if (page->hole != NO_HOLE) {
        piece += page->hole;
        page->hole = hole_after(piece);
    } else {
        piece += page->fresh;
        page->fresh += class->size;
    }
    class->holes--;
    if (++page->used == class->per_page)
        ring_leave(arena, class, class->open);
    ASAN_UNPOISON_MEMORY_REGION(piece, class->size);
    return piece;
}

void arena_audit_start(struct arena *arena, size_t bytes, uint32_t spare_in_each_class)
{
    arena->reserved_bytes = bytes;
    for (unsigned i = 0; i < arena->class_count; i++)
        arena->classes[i].spare = spare_in_each_class;
}

void *arena_alloc(struct arena *arena, enum arena_family family, size_t size)
{
    DEBUG_CHECK(size <= ARENA_PAGE_SIZE);
    struct arena_class *class = &arena->classes[arena->class_of_size[family][(size + 3) / 4]];
#ifdef __SANITIZE_ADDRESS__
    if (class->spare > 0) {
        class->spare--;
    } else {
        CHECK(arena->reserved_bytes >= class->size);
        arena->reserved_bytes -= class->size;
    }
#endif
    FIELD_SHOW(arena->used_bytes, arena->used_bytes + class->size);
    arena->allocated_bytes += class->size;
    counter_add(&arena->account->used_bytes, class->size);
    counter_add(&arena->account->allocated_bytes, class->size);
    return take_piece(arena, class);
}

// Half a page to spare, or the next allocations would start a page again at once.
static bool worth_compacting(const struct arena_class *class)
{
    return class->holes * 2 >= (uint64_t) class->per_page * 3;
}

void arena_free(struct arena *arena, void *piece)
{
    size_t offset = (char *)piece - arena->base;
    uint32_t number = offset / ARENA_PAGE_SIZE;
    struct arena_page *page = &arena->pages[number];
    struct arena_class *class = &arena->classes[page->class_id];

    *(uint16_t *)piece = page->hole;
    page->hole = offset % ARENA_PAGE_SIZE;
    FIELD_SHOW(arena->used_bytes, arena->used_bytes - class->size);
    counter_add(&arena->account->used_bytes, -(uint64_t) class->size);
    class->holes++;
#ifdef __SANITIZE_ADDRESS__
    class->spare++;
    ASAN_POISON_MEMORY_REGION(piece, class->size);
#endif
    if (page->used-- == class->per_page)
        ring_join(arena, class, number);
    if (page->used == 0) {
        ring_leave(arena, class, number);
        class->holes -= class->per_page;
        release_page(arena, number);
    } else if (worth_compacting(class)) {
        arena->sparse[page->class_id / 64] |= UINT64_C(1) << page->class_id % 64;
    }
}

void *arena_lend_page(struct arena *arena)
{
    arena->lent_page_count++;
    char *page = page_memory(arena, take_page(arena, CLASS_LENT));
    ASAN_UNPOISON_MEMORY_REGION(page, ARENA_PAGE_SIZE);
    return page;
}

void *arena_give_page(struct arena *arena)
{
    FIELD_SHOW(arena->given_page_count, arena->given_page_count + 1);
    return arena_lend_page(arena);
}

void arena_return_page(struct arena *arena, void *page)
{
    arena->lent_page_count--;
    release_page(arena, ((char *)page - arena->base) / ARENA_PAGE_SIZE);
}

static struct arena_class *find_sparse_class(struct arena *arena)
{
    for (size_t word = 0; word < COUNT_OF(arena->sparse); word++) {
        for (; arena->sparse[word] != 0; arena->sparse[word] &= arena->sparse[word] - 1) {
            size_t id = word * 64 + __builtin_ctzll(arena->sparse[word]);
            if (worth_compacting(&arena->classes[id]))
                return &arena->classes[id];
        }
    }
    return NULL;
}

// The pages at the back of the ring have gone longest without an allocation.
static uint32_t choose_victim(const struct arena *arena, const struct arena_class *class)
{
    uint32_t victim = class->open;
    uint32_t number = class->open;
    for (int i = 0; i < VICTIM_SAMPLES; i++) {
        number = arena->pages[number].previous;
        if (arena->pages[number].used < arena->pages[victim].used)
            victim = number;
    }
    return victim;
}

bool arena_compact(struct arena *arena, arena_mover *moved, void *context)
{
    struct arena_class *class = find_sparse_class(arena);
    if (class == NULL)
        return false;
    uint32_t victim = choose_victim(arena, class);
    const struct arena_page *page = &arena->pages[victim];
    char *memory = page_memory(arena, victim);
    ring_leave(arena, class, victim);
    class->holes -= class->per_page - page->used;

    bool is_hole[ARENA_PAGE_SIZE / SMALLEST_ENTRY];
    memset(is_hole, 0, class->per_page);
    for (uint16_t hole = page->hole; hole != NO_HOLE; hole = hole_after(memory + hole))
        is_hole[hole / class->size] = true;
    for (size_t i = 0; i * class->size < page->fresh; i++) {
        if (is_hole[i])
            continue;
        char *from = memory + i * class->size;
        moved(context, class->family, from, memcpy(take_piece(arena, class), from, class->size));
    }
    ASAN_POISON_MEMORY_REGION(memory, ARENA_PAGE_SIZE);
    release_page(arena, victim);
    return true;
}

void arena_check(const struct arena *arena)
{
    uint64_t holes[ARENA_MAX_CLASSES] = {0};
    size_t used_bytes = 0;
    size_t free_pages = 0;
    for (uint32_t number = arena->first_page; number < arena->page_count; number++) {
        const struct arena_page *page = &arena->pages[number];
        if (page->class_id == CLASS_LENT)
            continue;
        if (page->class_id == CLASS_FREE || number >= arena->fresh_page) {
            free_pages++;
            continue;
        }
        const struct arena_class *class = &arena->classes[page->class_id];
        size_t freed = 0;
        for (uint16_t hole = page->hole; hole != NO_HOLE; freed++)
            hole = hole_after(page_memory(arena, number) + hole);
        CHECK(page->used > 0 && page->used + freed == page->fresh / class->size);
        holes[page->class_id] += class->per_page - page->used;
        used_bytes += (size_t)page->used * class->size;
    }
    CHECK(used_bytes == arena->used_bytes && free_pages == arena->free_page_count);
    for (unsigned i = 0; i < arena->class_count; i++) {
        CHECK(holes[i] == arena->classes[i].holes);
        CHECK((holes[i] == 0) == (arena->classes[i].open == 0));
    }
}
