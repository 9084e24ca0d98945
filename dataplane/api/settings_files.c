// The config file and the password file.
#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <stdlib.h>

#include "api/setting.h"

#define MAX_FILE (64 * KB)
#define MAX_LINE (2 * SETTINGS_MAX_VALUE)

struct config_reader {
    struct settings *settings;
    struct bytes rest;
    int line;
    int failed_line;
    uint64_t seen; // a bit for each setting
    struct failure cause;
};

// Reads a small text file into `buffer`, of MAX_FILE bytes, and skips its byte-order mark.
static bool text_file_read(const char *path, char *buffer, struct bytes *text,
                           struct failure *failure)
{
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return fail_with(failure, "cannot read %s: %s", path, strerror(errno));
    *text = (struct bytes){buffer, fread(buffer, 1, MAX_FILE, file)};
    int error = ferror(file) ? errno : 0;
    fclose(file);
    if (error != 0)
        return fail_with(failure, "cannot read %s: %s", path, strerror(error));
    if (text->length == MAX_FILE)
        return fail_with(failure, "%s is 64kb or larger; check that it is the right file", path);
    if (memchr(buffer, '\0', text->length) != NULL)
        return fail_with(failure, "%s is UTF-16 or not text; save it as UTF-8", path);
    if (text->length >= 3 && memcmp(buffer, "\xef\xbb\xbf", 3) == 0)
        *text = bytes_after(*text, 3);
    return true;
}

static struct bytes trim(struct bytes text)
{
    while (text.length > 0 && isspace((unsigned char)text.data[0]))
        text = bytes_after(text, 1);
    while (text.length > 0 && isspace((unsigned char)text.data[text.length - 1]))
        text.length--;
    return text;
}

// Takes the next line off `text`. It ends at LF, CRLF or CR.
static struct bytes take_line(struct bytes *text)
{
    struct bytes line = {text->data, 0};
    while (line.length < text->length && strchr("\r\n", line.data[line.length]) == NULL)
        line.length++;
    *text = bytes_after(*text, line.length);
    if (text->length > 0 && text->data[0] == '\r')
        *text = bytes_after(*text, 1);
    if (text->length > 0 && text->data[0] == '\n')
        *text = bytes_after(*text, 1);
    return line;
}

// Feeds inih, and counts lines for the messages.
static char *config_next_line(char *to, int room, void *context)
{
    struct config_reader *reader = context;
    if (reader->rest.length == 0 || reader->failed_line != 0)
        return NULL;
    struct bytes line = trim(take_line(&reader->rest));
    reader->line++;
    if (line.length >= (size_t)room) {
        reader->failed_line = reader->line;
        fail_with(&reader->cause, "the line is over %d bytes long", room - 1);
        return NULL;
    }
    snprintf(to, (size_t)room, "%.*s", (int)line.length, line.data);
    return to;
}

static struct bytes unquote(struct bytes value)
{
    bool is_quoted = value.length >= 2 && (value.data[0] == '"' || value.data[0] == '\'') &&
                     value.data[value.length - 1] == value.data[0];
    return is_quoted ? (struct bytes){value.data + 1, value.length - 2} : value;
}

static bool config_apply(struct config_reader *reader, const char *section, const char *written,
                         const char *value)
{
    if (section[0] != '\0' && !bytes_are_word(trim(bytes_of_text(section)), "shrike"))
        return fail_with(&reader->cause, "unknown section [%s]; use [shrike] or none", section);

    char name[MAX_LINE];
    snprintf(name, sizeof(name), "%s", written);
    for (char *c = name; (c = strchr(c, '_')) != NULL;)
        *c = '-';
    const struct setting *setting = setting_find(bytes_of_text(name));
    if (setting == NULL)
        return setting_fail_unknown(bytes_of_text(written), "", &reader->cause);
    if (strcmp(setting->name, "config") == 0)
        return fail_with(&reader->cause, "a config file cannot name another");
    uint64_t bit = UINT64_C(1) << (setting - setting_at(0));
    if ((reader->seen & bit) != 0)
        return fail_with(&reader->cause, "%s is set twice; keep one line", setting->name);
    reader->seen |= bit;

    struct failure cause;
    return setting_parse(setting, reader->settings, unquote(bytes_of_text(value)), &cause) ||
           fail_with(&reader->cause, "%s: %s", setting->name, cause.text);
}

static int config_on_pair(void *context, const char *section, const char *name, const char *value)
{
    struct config_reader *reader = context;
    if (!config_apply(reader, section, name, value))
        reader->failed_line = reader->line;
    return 1;
}

bool settings_read_config(struct settings *settings, const char *path, struct failure *failure)
{
    char buffer[MAX_FILE];
    struct config_reader reader = {.settings = settings};
    if (!text_file_read(path, buffer, &reader.rest, failure))
        return false;

    // Text pasted from a web page has no-break spaces, which look like any other.
    const char *end = reader.rest.data + reader.rest.length;
    for (char *c = buffer; (c = memmem(c, (size_t)(end - c), "\xc2\xa0", 2)) != NULL;)
        memset(c, ' ', 2);

    static char comment_prefixes[] = ";#";
    ini_inline_comment_prefixes = comment_prefixes;
    ini_max_line = MAX_LINE;
    ini_stop_on_first_error = true;
    int malformed_line = ini_parse_stream(config_next_line, &reader, config_on_pair, &reader);
    if (malformed_line != 0)
        return fail_with(failure, "%s:%d: write each setting as name = value", path,
                         malformed_line);
    if (reader.failed_line != 0)
        return fail_with(failure, "%s:%d: %s", path, reader.failed_line, reader.cause.text);
    return true;
}

bool settings_read_secret(const char *path, char secret[SETTINGS_MAX_PASSWORD + 1],
                          struct failure *failure)
{
    char buffer[MAX_FILE];
    struct bytes text = BYTES("");
    if (!text_file_read(path, buffer, &text, failure))
        return false;
    text = trim(text);
    struct bytes password = take_line(&text);
    if (password.length == 0)
        return fail_with(failure, "%s is empty; put the password in it", path);
    if (text.length > 0)
        return fail_with(failure, "%s has several lines; keep only the password", path);
    if (password.length > SETTINGS_MAX_PASSWORD)
        return fail_with(failure, "the password in %s is over %d bytes long; use a shorter one",
                         path, SETTINGS_MAX_PASSWORD);
    memcpy(secret, password.data, password.length);
    secret[password.length] = '\0';
    return true;
}
