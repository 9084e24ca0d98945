// Compiler hints and assertions.
#pragma once

#include <stddef.h>

#define CACHE_LINE 64

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))
// Takes in all that the function calls, from other files too, but for what is NEVER_INLINE.
#define FLATTEN __attribute__((flatten))
#define UNUSED __attribute__((unused))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

_Noreturn void check_failed(const char *condition, const char *file, int line);

// Always on. For states that only a bug in Shrike can reach, never for bad input.
#define CHECK(condition) \
    (LIKELY(condition) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))

// For the data path: on in the sanitizer build only.
#ifdef __SANITIZE_ADDRESS__
#define DEBUG_CHECK(condition) CHECK(condition)
#else
#define DEBUG_CHECK(condition) ((void)sizeof(!(condition)))
#endif
