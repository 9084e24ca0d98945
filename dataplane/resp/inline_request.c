#include "resp/inline_request.h"

#include <ctype.h>
#include <stdlib.h>

struct splitter {
    const char *at;
    const char *end;
    char *out;
};

// 0 past the end.
static unsigned char peek(const struct splitter *splitter, ptrdiff_t ahead)
{
    return ahead < splitter->end - splitter->at ? splitter->at[ahead] : 0;
}

// Reads one character, or one escape, between quotes.
static char take_quoted(struct splitter *splitter, char quote)
{
    char next = (char)peek(splitter, 1);
    if (*splitter->at != '\\' || next == 0 || (quote == '\'' && next != '\''))
        return *splitter->at++;
    if (next == 'x' && isxdigit(peek(splitter, 2)) && isxdigit(peek(splitter, 3))) {
        char digits[] = {splitter->at[2], splitter->at[3], 0};
        splitter->at += 4;
        return (char)strtol(digits, NULL, 16);
    }
    splitter->at += 2;
    static const char letters[] = "nrtba";
    const char *letter = strchr(letters, next);
    if (letter == NULL)
        return next;
    return "\n\r\t\b\a"[letter - letters];
}

// A quote may open anywhere in a word, and must close at its end.
static bool take_word(struct splitter *splitter)
{
    for (; strchr(" \r\t\"'", peek(splitter, 0)) == NULL; splitter->at++)
        *splitter->out++ = *splitter->at;
    char quote = (char)peek(splitter, 0);
    if (quote != '"' && quote != '\'')
        return true;
    for (splitter->at++; (char)peek(splitter, 0) != quote;) {
        if (peek(splitter, 0) == 0)
            return false;
        *splitter->out++ = take_quoted(splitter, quote);
    }
    splitter->at++;
    return peek(splitter, 0) == 0 || isspace(peek(splitter, 0));
}

enum request_status inline_request_split(struct bytes line, struct request_space *space,
                                         struct parsed_request *request)
{
    if (request_space_left(space) < line.length + (line.length / 2 + 1) * sizeof(struct bytes))
        return REQUEST_NO_SPACE;
    struct splitter splitter = {line.data, line.data + line.length, space->back - line.length};
    request->argv = space->front;
    request->argc = 0;
    for (;;) {
        while (isspace(peek(&splitter, 0)))
            splitter.at++;
        if (peek(&splitter, 0) == 0)
            break;
        const char *word = splitter.out;
        if (!take_word(&splitter))
            return REQUEST_MALFORMED;
        request->argv[request->argc++] = (struct bytes){word, splitter.out - word};
    }
    space->front += request->argc;
    space->back -= line.length;
    return REQUEST_READY;
}
