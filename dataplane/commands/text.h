// Replies that are text for people: reports, and help.
#pragma once

#include "commands/call.h"

// Text that is being put together. What does not fit is left out.
struct text {
    char *data;
    size_t length;
    size_t capacity;
};

static inline struct text text_in_scratch(const struct call *call)
{
    return (struct text){call->scratch, 0, CALL_SCRATCH_SIZE};
}

static inline struct bytes text_bytes(const struct text *text)
{
    return (struct bytes){text->data, text->length};
}

void text_add(struct text *text, const char *format, ...) PRINTF_LIKE(2);
// The same for bytes as they are, and much quicker.
void text_append(struct text *text, struct bytes bytes);
// A line of INFO.
void text_add_field(struct text *text, const char *name, uint64_t value);
// A command's name as a user types it: "CLIENT ID".
void text_add_name(struct text *text, const struct command *command);

// The precision with which "%.*s" quotes an argument in an error.
static inline int quoted_size(struct bytes argument)
{
    return argument.length < 128 ? (int)argument.length : 128;
}

// Starts a bulk string that RESP3 marks as plain text. It ends with reply_bulk_close.
void reply_verbatim_open(struct reply *reply, size_t length);
void reply_verbatim(struct reply *reply, struct bytes text);

// The error for a subcommand's arguments.
bool call_fail_subcommand(struct call *call);

// Serves any command's HELP from its rows.
void run_help(struct call *call);

#define HELP_ROW(parent)                                                               \
    {                                                                                  \
        parent "|help", run_help, 2, .syntax = "", .summary = "Lists the subcommands." \
    }
