#include "api/config_text.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <stdlib.h>

#define MAX_LINE 2048

struct scanner {
    struct config_line line;
    char text[MAX_LINE];
    char section[MAX_LINE];
    char tenant[MAX_LINE];
    char name[MAX_LINE];
    char value[MAX_LINE];
};

bool text_file_read(const char *path, size_t limit, struct bytes *text, struct failure *failure)
{
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return fail_with(failure, "cannot read %s: %s", path, strerror(errno));
    bool is_read = text_stream_read(file, path, limit, text, failure);
    fclose(file);
    return is_read;
}

bool text_stream_read(FILE *file, const char *path, size_t limit, struct bytes *text,
                      struct failure *failure)
{
    char *buffer = malloc(limit);
    CHECK(buffer != NULL);
    size_t length = fread(buffer, 1, limit, file);
    int error = ferror(file) ? errno : 0;
    if (error != 0) {
        fail_with(failure, "cannot read %s: %s", path, strerror(error));
    } else if (length == limit) {
        fail_with(failure, "%s is %zukb or larger; check that it is the right file", path,
                  limit >> 10);
    } else if (memchr(buffer, '\0', length) != NULL) {
        fail_with(failure, "%s is UTF-16 or not text; save it as UTF-8", path);
    } else {
        *text = (struct bytes){buffer, length};
        return true;
    }
    free(buffer);
    return false;
}

struct bytes text_skip_mark(struct bytes text)
{
    return text.length >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0 ? bytes_after(text, 3)
                                                                         : text;
}

struct bytes text_trim(struct bytes text)
{
    while (text.length > 0 && isspace((unsigned char)text.data[0]))
        text = bytes_after(text, 1);
    while (text.length > 0 && isspace((unsigned char)text.data[text.length - 1]))
        text.length--;
    return text;
}

struct bytes text_take_line(struct bytes *text)
{
    struct bytes line = {text->data, 0};
    while (line.length < text->length && line.data[line.length] != '\r' &&
           line.data[line.length] != '\n')
        line.length++;
    *text = bytes_after(*text, line.length);
    if (text->length > 0 && text->data[0] == '\r')
        *text = bytes_after(*text, 1);
    if (text->length > 0 && text->data[0] == '\n')
        *text = bytes_after(*text, 1);
    return line;
}

static void copy_unquoted(char to[MAX_LINE], struct bytes text)
{
    size_t quotes = text.length >= 2 && (text.data[0] == '"' || text.data[0] == '\'') &&
                    text.data[text.length - 1] == text.data[0];
    snprintf(to, MAX_LINE, "%.*s", (int)(text.length - 2 * quotes), text.data + quotes);
}

// inih would cut a heading at 49 bytes, and would not report one that has nothing under it.
static bool heading_read(struct scanner *scanner, const char *text, struct failure *failure)
{
    const char *end = strchr(text, ']');
    if (end == NULL)
        return fail_with(failure, "the heading lacks its ']'");
    struct bytes title = text_trim((struct bytes){text + 1, (size_t)(end - text - 1)});
    snprintf(scanner->section, MAX_LINE, "%.*s", (int)title.length, title.data);
    struct bytes word = {title.data, strcspn(scanner->section, " \t")};
    copy_unquoted(scanner->tenant, text_trim(bytes_after(title, word.length)));
    scanner->line.tenant = bytes_are_word(word, "tenant") ? scanner->tenant : NULL;
    scanner->line.kind = CONFIG_HEADING;
    const char *rest = end + 1 + strspn(end + 1, " \t");
    return scanner->line.tenant == NULL || strchr(";#", *rest) != NULL ||
           fail_with(failure, "put what follows the heading on a line of its own");
}

static int on_pair(void *context, UNUSED const char *section, const char *name, const char *value)
{
    struct scanner *scanner = context;
    scanner->line.kind = CONFIG_PAIR;
    scanner->line.written.length = strlen(value);
    snprintf(scanner->name, MAX_LINE, "%s", name);
    copy_unquoted(scanner->value, bytes_of_text(value));
    return 1;
}

static bool line_read(struct scanner *scanner, struct bytes line, struct failure *failure)
{
    line = text_trim(line);
    if (line.length >= MAX_LINE)
        return fail_with(failure, "the line is over %d bytes long", MAX_LINE - 1);
    char *text = scanner->text;
    snprintf(text, MAX_LINE, "%.*s", (int)line.length, line.data);
    // Text pasted from a web page has no-break spaces, which look like any other.
    for (char *c = text; (c = strstr(c, "\xc2\xa0")) != NULL;)
        memset(c, ' ', 2);
    const char *start = text + strspn(text, " \t");
    if (*start == '[')
        return heading_read(scanner, start, failure);
    scanner->line.kind = *start == '\0' ? CONFIG_BLANK : CONFIG_COMMENT;
    if (ini_parse_string(start, on_pair, scanner) != 0)
        return fail_with(failure, "write each setting as name = value");
    if (scanner->line.kind == CONFIG_PAIR) {
        size_t at = strcspn(text, "=:") + 1;
        at += scanner->line.written.length > 0 ? strspn(text + at, " \t\v\f") : 0;
        scanner->line.written.data = line.data + at;
    }
    return true;
}

bool config_text_scan(struct bytes text, const char *path, config_visitor *visit, void *context,
                      struct failure *failure)
{
    static char comment_prefixes[] = ";#";
    ini_inline_comment_prefixes = comment_prefixes;
    ini_max_line = MAX_LINE + 2;

    struct scanner scanner = {0};
    struct config_line *line = &scanner.line;
    line->section = scanner.section;
    line->name = scanner.name;
    line->value = scanner.value;
    for (text = text_skip_mark(text); text.length > 0;) {
        struct bytes content = text_take_line(&text);
        line->number++;
        line->whole = (struct bytes){content.data, (size_t)(text.data - content.data)};
        line->ending = bytes_after(line->whole, content.length);
        struct failure cause;
        if (!line_read(&scanner, content, &cause) || !visit(context, line, &cause))
            return fail_with(failure, "%s:%u: %s", path, line->number, cause.text);
    }
    return true;
}
