#include "control/config/edit.h"

#include <stdarg.h>
#include <stdlib.h>

#include "api/tenant_fields.h"

// Where things are for one section, and for one name in it.
struct places {
    const char *tenant;
    const struct setting *setting;

    struct config_line found;       // the last line with that name
    struct config_line other_found; // one before it, with the setting's other name
    const char *start;              // of the heading, or of a blank line just above it
    const char *end;                // of the section's last heading or pair
    const char *first_heading;      // of any section, with the comments that touch it
    const char *comments;           // the start of those just above the current line
    const char *blank;              // the line just above, if it is blank
};

static const struct setting *setting_in(const char *tenant, const char *name,
                                        struct failure *failure)
{
    if (tenant != NULL)
        return tenant_field_find(name, failure);
    const struct setting *setting = setting_find_in_file(name, failure);
    return setting != NULL ? setting_at(setting_index(setting)) : NULL;
}

static bool is_in_section(const struct config_line *line, const char *tenant)
{
    if (tenant != NULL)
        return line->tenant != NULL && strcmp(line->tenant, tenant) == 0;
    return line->section[0] == '\0' || strcasecmp(line->section, "shrike") == 0;
}

static bool note_line(void *context, const struct config_line *line, struct failure *failure)
{
    struct places *places = context;
    const char *at = line->whole.data;
    if (line->kind == CONFIG_HEADING && places->first_heading == NULL)
        places->first_heading = places->comments ? places->comments : at;
    if (line->kind >= CONFIG_HEADING && is_in_section(line, places->tenant)) {
        if (places->start == NULL)
            places->start = places->blank ? places->blank : at;
        places->end = at + line->whole.length;
        if (line->kind == CONFIG_PAIR && places->setting != NULL &&
            setting_in(places->tenant, line->name, failure) == places->setting) {
            places->other_found = places->found;
            places->found = *line;
        }
    }
    places->blank = line->kind == CONFIG_BLANK ? at : NULL;
    if (line->kind != CONFIG_COMMENT)
        places->comments = NULL;
    else if (places->comments == NULL)
        places->comments = at;
    return true;
}

// As the file's first line ends.
static const char *line_ending(struct bytes text)
{
    struct bytes rest = text;
    size_t length = text_take_line(&rest).length;
    if (length == text.length || text.data[length] == '\n')
        return "\n";
    return text.length - rest.length - length == 2 ? "\r\n" : "\r";
}

// What must go before a new line at `at`: nothing, unless the last line was left open.
static const char *line_opening(struct bytes text, const char *at)
{
    bool is_start = at == text_skip_mark(text).data || at[-1] == '\n' || at[-1] == '\r';
    return is_start ? "" : line_ending(text);
}

PRINTF_LIKE(3) static void replace(struct bytes *text, struct bytes old, const char *format, ...)
{
    char *edited;
    size_t length;
    FILE *out = open_memstream(&edited, &length);
    CHECK(out != NULL);
    size_t before = (size_t)(old.data - text->data);
    fwrite(text->data, 1, before, out);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(out, format, arguments);
    va_end(arguments);
    fwrite(old.data + old.length, 1, text->length - before - old.length, out);
    CHECK(fclose(out) == 0);
    free((char *)text->data);
    *text = (struct bytes){edited, length};
}

static bool value_check(const char *name, const char *value, struct failure *failure)
{
    for (const char *c = value; *c != '\0'; c++) {
        if ((unsigned char)*c < ' ' || strncmp(c, " #", 2) == 0 || strncmp(c, " ;", 2) == 0 ||
            strncmp(c, "\xc2\xa0", 2) == 0)
            return fail_with(failure,
                             "%s: a config file cannot hold a value with a control character, a "
                             "no-break space, or # or ; after a space",
                             name);
    }
    return true;
}

static const char *quote_for(const char *value)
{
    return strchr("#;\"' ", value[0]) != NULL || value[strlen(value) - 1] == ' ' ? "\"" : "";
}

bool config_text_set(struct bytes *text, const char *path, const char *tenant, const char *name,
                     const char *value, struct failure *failure)
{
    const struct setting *setting = setting_in(tenant, name, failure);
    if (setting == NULL || (value != NULL && !value_check(name, value, failure)))
        return false;
    struct places places;
    for (;;) {
        places = (struct places){.tenant = tenant, .setting = setting};
        if (!config_text_scan(*text, path, note_line, &places, failure))
            return false;
        struct config_line *unwanted = value == NULL ? &places.found : &places.other_found;
        if (unwanted->number == 0)
            break;
        replace(text, unwanted->whole, "%s", "");
    }
    if (value == NULL)
        return true;
    const char *quote = quote_for(value);
    if (places.found.number != 0) {
        struct bytes old = places.found.written;
        replace(text, old, "%s%s%s%s", old.length == 0 ? " " : "", quote, value, quote);
        return true;
    }
    const char *at = places.end             ? places.end
                     : places.first_heading ? places.first_heading
                                            : text->data + text->length;
    replace(text, (struct bytes){at, 0}, "%s%s = %s%s%s%s%s", line_opening(*text, at),
            setting_name(setting), quote, value, quote, line_ending(*text),
            at == places.first_heading && !places.end ? line_ending(*text) : "");
    return true;
}

void config_text_add_tenant(struct bytes *text, const char *tenant)
{
    const char *end = text->data + text->length;
    const char *ending = line_ending(*text);
    replace(text, (struct bytes){end, 0}, "%s%s[tenant %s]%s", line_opening(*text, end),
            text_skip_mark(*text).length > 0 ? ending : "", tenant, ending);
}

bool config_text_remove_tenant(struct bytes *text, const char *path, const char *tenant,
                               struct failure *failure)
{
    struct places places = {.tenant = tenant};
    if (!config_text_scan(*text, path, note_line, &places, failure))
        return false;
    if (places.start != NULL)
        replace(text, (struct bytes){places.start, (size_t)(places.end - places.start)}, "%s", "");
    return true;
}
