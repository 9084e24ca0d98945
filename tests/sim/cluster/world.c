#include "tests/sim/cluster/world.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/random.h"

#define READING_NS 500
#define UNIX_START_NS (UINT64_C(1700000000) * NS_PER_SECOND)

// The wrapped functions take no context.
static struct {
    uint64_t seed;
    uint64_t random;
    volatile uint64_t now_ns; // the compiler believes that clock_gettime cannot change it
    struct skew skew;
    bool is_traced;
    void (*on_sleep)(void *context);
    void *sleep_context;
} world;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_usleep(useconds_t us);
int __wrap_sched_yield(void);

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    world.now_ns += READING_NS;
    uint64_t ns = world.now_ns + (int64_t)world.now_ns / 1000 * world.skew.drift_per_mille;
    ns += clock == CLOCK_REALTIME ? UNIX_START_NS + world.skew.unix_offset_ns
                                  : world.skew.monotonic_offset_ns;
    *time = (struct timespec){(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)};
    return 0;
}

int __wrap_usleep(UNUSED useconds_t us)
{
    world.on_sleep(world.sleep_context);
    return 0;
}

int __wrap_sched_yield(void)
{
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

static const char *name_source(void)
{
    return "seeded";
}

static uint32_t draw_word(void)
{
    return (uint32_t)random_next(&world.random);
}

static void draw_bytes(void *const bytes, const size_t count)
{
    for (size_t i = 0; i < count; i++)
        ((uint8_t *)bytes)[i] = draw_word();
}

void world_start(uint64_t seed, bool is_traced)
{
    static randombytes_implementation source = {name_source, draw_word, .buf = draw_bytes};
    randombytes_set_implementation(&source);
    CHECK(sodium_init() >= 0);
    world = (typeof(world)){.seed = seed, .random = seed, .is_traced = is_traced};
}

uint64_t world_now_ns(void)
{
    return world.now_ns;
}

void world_pass(uint64_t ns)
{
    world.now_ns += ns;
}

void world_use_clocks(const struct skew *skew)
{
    world.skew = *skew;
}

void world_on_sleep(void (*run)(void *context), void *context)
{
    world.on_sleep = run;
    world.sleep_context = context;
}

uint64_t world_below(uint64_t bound)
{
    return random_below(&world.random, bound);
}

bool world_one_in(uint64_t count)
{
    return world_below(count) == 0;
}

uint64_t world_between_ms(uint64_t least_ms, uint64_t most_ms)
{
    return least_ms * NS_PER_MS + world_below((most_ms - least_ms) * NS_PER_MS + 1);
}

static __attribute__((format(printf, 1, 0))) void print_line(const char *format, va_list arguments)
{
    printf("%8.3f  ", (double)world.now_ns / NS_PER_SECOND);
    vprintf(format, arguments);
    printf("\n");
}

void world_trace(const char *format, ...)
{
    if (!world.is_traced)
        return;
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
}

void world_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
    printf("FAILED: to replay it with a trace, run cluster_test --seed %" PRIu64 "\n", world.seed);
    fflush(stdout);
    _exit(EXIT_FAILURE);
}
