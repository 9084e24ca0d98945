#include "commands/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <sys/param.h>

#include "base/decimal.h"

void text_add(struct text *text, const char *format, ...)
{
    size_t room = text->capacity - text->length;
    va_list arguments;
    va_start(arguments, format);
    size_t length = vsnprintf(text->data + text->length, room, format, arguments);
    va_end(arguments);
    text->length += MIN(length, room - 1);
}

void text_append(struct text *text, struct bytes bytes)
{
    size_t length = MIN(bytes.length, text->capacity - text->length - 1);
    *(char *)mempcpy(text->data + text->length, bytes.data, length) = '\0';
    text->length += length;
}

void text_add_field(struct text *text, const char *name, uint64_t value)
{
    char digits[DECIMAL_ROOM];
    text_append(text, bytes_of_text(name));
    text_append(text, BYTES(":"));
    text_append(text, (struct bytes){digits, decimal_format(digits, (int64_t)value)});
    text_append(text, BYTES("\r\n"));
}

void text_add_name(struct text *text, const struct command *command)
{
    for (const char *at = command->name; *at != '\0'; at++)
        text_add(text, "%c", *at == '|' ? ' ' : toupper(*at));
}

void reply_verbatim_open(struct reply *reply, size_t length)
{
    if (reply->protocol == 3) {
        reply_number_line(reply, '=', (int64_t)length + 4);
        reply_raw(reply, BYTES("txt:"));
    } else {
        reply_bulk_open(reply, length);
    }
}

void reply_verbatim(struct reply *reply, struct bytes text)
{
    reply_verbatim_open(reply, text.length);
    reply_raw(reply, text);
    reply_bulk_close(reply);
}

bool call_fail_subcommand(struct call *call)
{
    struct text parent = text_in_scratch(call);
    text_add_name(&parent, command_find(&call->server->commands, call->argv[0]));
    reply_error(&call->reply,
                "ERR unknown subcommand or wrong number of arguments for '%.*s'. Try %s HELP.",
                quoted_size(call->argv[1]), call->argv[1].data, parent.data);
    return false;
}

void run_help(struct call *call)
{
    const struct command_family *rows =
        command_find(&call->server->commands, call->argv[0])->subcommands;
    reply_array(&call->reply, 2 * rows->count);
    for (const struct command *row = rows->commands; row < rows->commands + rows->count; row++) {
        struct text lines = text_in_scratch(call);
        text_add(&lines, "+");
        text_add_name(&lines, row);
        text_add(&lines, "%s%s\r\n+    %s\r\n", *row->syntax ? " " : "", row->syntax, row->summary);
        reply_raw(&call->reply, text_bytes(&lines));
    }
}
