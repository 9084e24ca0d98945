#include "commands/glob.h"

#include <sys/param.h>

#include "base/compiler.h"

// Redis orders the bytes of a range as signed numbers.
ALWAYS_INLINE int rank(char byte, bool any_case)
{
    return any_case && byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a'
                                                  : ((uint8_t)byte ^ 0x80) - 0x80;
}

// `*at` is just past the opening bracket. The end of the pattern also closes a set.
ALWAYS_INLINE bool match_set(const char **at, const char *end, char byte, bool any_case)
{
    const char *item = *at;
    bool negated = item < end && *item == '^';
    bool found = false;
    int sought = rank(byte, any_case);
    for (item += negated; item < end && *item != ']'; item++) {
        if (*item == '\\' && end - item >= 2) {
            found |= *++item == byte;
        } else if (end - item >= 3 && item[1] == '-') {
            int from = rank(item[0], any_case);
            int to = rank(item[2], any_case);
            found |= sought >= MIN(from, to) && sought <= MAX(from, to);
            item += 2;
        } else {
            found |= rank(*item, any_case) == sought;
        }
    }
    *at = item + (item < end);
    return found != negated;
}

// Matches one byte with the term at `*at`, which is not a star, and moves past that term.
ALWAYS_INLINE bool match_term(const char **at, const char *end, char byte, bool any_case)
{
    char term = *(*at)++;
    if (term == '?')
        return true;
    if (term == '[')
        return match_set(at, end, byte, any_case);
    if (term == '\\' && *at < end)
        term = *(*at)++;
    return rank(term, any_case) == rank(byte, any_case);
}

// After a mismatch, only the latest star needs to take one more byte.
ALWAYS_INLINE bool match(struct bytes pattern, struct bytes text, bool any_case)
{
    if (text.length == 0)
        return pattern.length == 0 || bytes_equal(pattern, BYTES("*"));
    const char *at = pattern.data;
    const char *end = at + pattern.length;
    const char *after_star = NULL;
    size_t star_end = 0;
    for (size_t i = 0; i < text.length;) {
        if (at < end && *at == '*') {
            after_star = ++at;
            star_end = i;
            if (at == end)
                return true;
        } else if (at < end && match_term(&at, end, text.data[i], any_case)) {
            i++;
        } else if (after_star != NULL) {
            at = after_star;
            i = ++star_end;
        } else {
            return false;
        }
    }
    while (at < end && *at == '*')
        at++;
    return at == end;
}

bool glob_match(struct bytes pattern, struct bytes text)
{
    return match(pattern, text, false);
}

bool glob_match_any_case(struct bytes pattern, struct bytes text)
{
    return match(pattern, text, true);
}
