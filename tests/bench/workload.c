#include "tests/bench/workload.h"

#include <endian.h>
#include <sys/param.h>

#include "base/decimal.h"
#include "base/random.h"

#define PRELOAD_BATCH 200
#define CLOCK_FRACTION_BITS 20
#define CLOCK_SPAN_MS (CLOCK_END_MS - CLOCK_FIRST_MS)
#define LATE_BY_GAPS 10

// An ID is ms << 22 | worker << 12 | sequence, with 1,024 workers and sequences below 8.
#define ID_TIME_SHIFT 22
#define ID_RANDOM_BITS (UINT64_C(1023) << 12 | 7)

static bool add_pattern(struct workload *workload, const char *source, uint32_t item_count,
                        struct failure *failure)
{
    struct pattern *pattern = &workload->patterns[workload->pattern_count++];
    bool ok = pattern_compile(pattern, source, item_count, failure);
    workload->total_weight += pattern->weight;
    return ok;
}

bool workload_init(struct workload *workload, const struct workload_spec *spec, bool is_preload,
                   struct failure *failure)
{
    uint64_t preload_end_ms = CLOCK_FIRST_MS + spec->length * spec->gap_ms % CLOCK_SPAN_MS;
    *workload = (struct workload){
        .spec = spec,
        .is_preload = is_preload,
        .seed = spec->seed,
        .clock = (spec->clock_ms ? spec->clock_ms : preload_end_ms) << CLOCK_FRACTION_BITS,
        .clock_step = MAX((spec->gap_ms << CLOCK_FRACTION_BITS) / spec->keys, 1),
        .next_load = {.pattern = workload->patterns},
    };
    key_picker_init(&workload->picker, spec->keys, is_preload ? 0 : spec->zipf,
                    random_next(&workload->seed));

    const struct source_list *list = is_preload ? &spec->loads : &spec->commands;
    uint32_t batch = is_preload ? MIN(spec->length, PRELOAD_BATCH) : 0;
    for (unsigned i = 0; i < list->count; i++) {
        if (!add_pattern(workload, list->sources[i], batch, failure))
            return false;
        if (is_preload &&
            !add_pattern(workload, list->sources[i], (spec->length - 1) % batch + 1, failure))
            return false;
    }
    return true;
}

void workload_free(struct workload *workload)
{
    for (unsigned i = 0; i < workload->pattern_count; i++)
        pattern_free(&workload->patterns[i]);
    key_picker_free(&workload->picker);
}

uint64_t workload_preload_count(const struct workload *workload)
{
    uint64_t for_each_key = 0;
    for (unsigned i = 0; i < workload->pattern_count; i += 2) {
        uint32_t batch = workload->patterns[i].item_count;
        for_each_key += batch > 0 ? howmany(workload->spec->length, batch) : 1;
    }
    return for_each_key * workload->spec->keys;
}

size_t workload_longest_request(const struct workload *workload)
{
    size_t longest = 0;
    for (unsigned i = 0; i < workload->pattern_count; i++)
        longest = MAX(longest, workload->patterns[i].length);
    return longest;
}

uint64_t workload_clock_ms(const struct workload *workload)
{
    return workload->clock >> CLOCK_FRACTION_BITS;
}

static struct request next_load(struct workload *workload)
{
    struct request *next = &workload->next_load;
    struct request request = *next;
    next->item += request.pattern->item_count;
    if (request.pattern->item_count > 0 && next->item < workload->spec->length)
        return request;

    request.pattern++;
    next->item = 0;
    next->pattern += 2;
    if (next->pattern == workload->patterns + workload->pattern_count) {
        next->pattern = workload->patterns;
        next->key++;
    }
    return request;
}

static void advance_clock(struct workload *workload, uint32_t key_count)
{
    unsigned __int128 clock =
        workload->clock + (unsigned __int128)workload->clock_step * MAX(key_count, 1);
    bool wraps = clock >= CLOCK_END_MS << CLOCK_FRACTION_BITS;
    workload->clock = wraps ? CLOCK_FIRST_MS << CLOCK_FRACTION_BITS : (uint64_t)clock;
}

struct request workload_next(struct workload *workload)
{
    if (workload->is_preload)
        return next_load(workload);
    uint64_t bits = random_next(&workload->seed);
    const struct pattern *pattern = workload->patterns;
    for (uint64_t ticket = (bits >> 32) * workload->total_weight >> 32; ticket >= pattern->weight;)
        ticket -= pattern++->weight;
    if (pattern->uses_clock)
        advance_clock(workload, pattern->key_count);
    uint32_t item = (uint32_t)bits * workload->spec->length >> 32;
    return (struct request){pattern, key_pick(&workload->picker), item};
}

static uint32_t item_of(const struct workload *workload, const struct request *request,
                        const struct blank *blank)
{
    uint32_t item = request->item + blank->repetition;
    return item < workload->spec->length ? item : item % workload->spec->length;
}

// When a preloaded item was written: at some point in its own gap, the same in every run.
static uint64_t item_time_ms(const struct workload *workload, uint32_t key, uint32_t item)
{
    uint64_t seed = (uint64_t)key << 32 | item;
    uint64_t gap = workload->spec->gap_ms;
    return CLOCK_FIRST_MS + (item * gap + random_below(&seed, gap)) % CLOCK_SPAN_MS;
}

static uint64_t write_time_ms(struct workload *workload, const struct request *request,
                              const struct blank *blank)
{
    if (workload->is_preload)
        return item_time_ms(workload, request->key, item_of(workload, request, blank));
    return workload_clock_ms(workload);
}

static uint64_t make_id(struct workload *workload, uint64_t ms)
{
    const struct workload_spec *spec = workload->spec;
    if (spec->late_percent > 0 && random_below(&workload->seed, 100) < spec->late_percent) {
        uint64_t delay = random_below(&workload->seed, LATE_BY_GAPS * spec->gap_ms);
        ms -= MIN(delay, ms - CLOCK_FIRST_MS);
    }
    return ms << ID_TIME_SHIFT | (random_next(&workload->seed) & ID_RANDOM_BITS);
}

static void put_id(char *to, uint64_t id)
{
    char digits[DECIMAL_ROOM];
    decimal_format(digits, (int64_t)id);
    memcpy(to, digits, ID_WIDTH);
}

// The post's ID, its author's ID and four bytes of flags.
static void put_record(char *to, uint64_t id, uint64_t bits)
{
    store_u64(to, htobe64(id));
    store_u64(to + 8, htobe64(bits >> 32));
    store_u32(to + 16, htobe32(bits & 3));
}

void workload_write(struct workload *workload, const struct request *request, char *text)
{
    const struct pattern *pattern = request->pattern;
    memcpy(text, pattern->text, pattern->length);
    for (size_t i = 0; i < pattern->blank_count; i++) {
        const struct blank *blank = &pattern->blanks[i];
        char *to = text + blank->at;
        switch (blank->kind) {
        case BLANK_KEY:
            decimal_format_eight(to, request->key);
            break;
        case BLANK_OTHER:
            decimal_format_eight(to, key_pick(&workload->picker));
            break;
        case BLANK_ITEM:
            decimal_format_eight(to, item_of(workload, request, blank));
            break;
        case BLANK_ID:
            put_id(to, make_id(workload, write_time_ms(workload, request, blank)));
            break;
        case BLANK_RECORD: {
            uint64_t id = make_id(workload, write_time_ms(workload, request, blank));
            put_record(to, id, random_next(&workload->seed));
            break;
        }
        case BLANK_TIME: {
            uint32_t item = item_of(workload, request, blank);
            store_u64(to, htobe64(item_time_ms(workload, request->key, item)));
            break;
        }
        case BLANK_NOW:
            store_u64(to, htobe64(write_time_ms(workload, request, blank)));
            break;
        case BLANK_SAMPLE:
            store_u64(to, random_next(&workload->seed));
            break;
        }
    }
}
