// COMMAND: the table, as clients read it.
#include "commands/call.h"
#include "commands/families.h"
#include "commands/text.h"

typedef void command_writer(struct reply *reply, const struct command *command, const char *group);

static size_t subcommand_count(const struct command *command)
{
    return command->subcommands != NULL ? command->subcommands->count : 0;
}

static void write_family(struct reply *reply, const struct command_family *family,
                         command_writer *write)
{
    for (size_t i = 0; family != NULL && i < family->count; i++)
        write(reply, &family->commands[i], family->group);
}

static void write_all(struct call *call, command_writer *write)
{
    for (size_t i = 0; call->server->commands.families[i] != NULL; i++)
        write_family(&call->reply, call->server->commands.families[i], write);
}

static size_t count_all(const struct call *call, bool with_subcommands)
{
    size_t count = 0;
    for (size_t i = 0; call->server->commands.families[i] != NULL; i++) {
        const struct command_family *family = call->server->commands.families[i];
        for (size_t row = 0; row < family->count; row++)
            count += 1 + (with_subcommands ? subcommand_count(&family->commands[row]) : 0);
    }
    return count;
}

static bool has_keys(const struct command *command)
{
    return command->keys.first > 0 || command->keys.count_at > 0;
}

// Those that are NULL are left out.
static void write_statuses(struct reply *reply, const char *const *names, size_t count)
{
    size_t present = 0;
    for (size_t i = 0; i < count; i++)
        present += names[i] != NULL;
    reply_set(reply, present);
    for (size_t i = 0; i < count; i++) {
        if (names[i] != NULL)
            reply_status(reply, names[i]);
    }
}

static bool only_reads(const struct command *command)
{
    return has_keys(command) && !(command->flags & (COMMAND_WRITE | COMMAND_SESSION));
}

static void write_flags(struct reply *reply, const struct command *command)
{
    const char *names[] = {
        command->flags & COMMAND_WRITE ? "write" : NULL,
        only_reads(command) ? "readonly" : NULL,
        command->flags & COMMAND_GROWS ? "denyoom" : NULL,
        command->flags & COMMAND_FAST ? "fast" : NULL,
        command->flags & COMMAND_NO_AUTH ? "no_auth" : NULL,
        command->keys.count_at > 0 ? "movablekeys" : NULL,
    };
    write_statuses(reply, names, COUNT_OF(names));
}

static void write_categories(struct reply *reply, const struct command *command)
{
    const char *names[] = {
        command->flags & COMMAND_WRITE ? "@write" : NULL,
        only_reads(command) ? "@read" : NULL,
        command->flags & COMMAND_FAST ? "@fast" : "@slow",
    };
    write_statuses(reply, names, COUNT_OF(names));
}

static void write_number_field(struct reply *reply, const char *name, int64_t value)
{
    reply_text(reply, name);
    reply_integer(reply, value);
}

static void write_text_field(struct reply *reply, const char *name, const char *value)
{
    reply_text(reply, name);
    reply_text(reply, value);
}

// Leaves the `field_count` fields of the spec to the caller.
static void open_search(struct reply *reply, const char *name, const char *type, size_t field_count)
{
    reply_text(reply, name);
    reply_map(reply, 2);
    write_text_field(reply, "type", type);
    reply_text(reply, "spec");
    reply_map(reply, field_count);
}

static void open_key_spec(struct reply *reply, const struct command *command, int index,
                          const char *type)
{
    reply_map(reply, 3);
    reply_text(reply, "flags");
    reply_set(reply, 1);
    reply_status(reply, command->flags & COMMAND_WRITE ? "RW" : "RO");
    open_search(reply, "begin_search", "index", 1);
    write_number_field(reply, "index", index);
    open_search(reply, "find_keys", type, 3);
}

static void write_key_specs(struct reply *reply, const struct command *command)
{
    struct key_spec keys = command->keys;
    reply_set(reply, (keys.first > 0) + (keys.count_at > 0));
    if (keys.first > 0) {
        open_key_spec(reply, command, keys.first, "range");
        write_number_field(reply, "lastkey", keys.last < 0 ? keys.last : keys.last - keys.first);
        write_number_field(reply, "keystep", keys.step);
        write_number_field(reply, "limit", 0);
    }
    if (keys.count_at > 0) {
        open_key_spec(reply, command, keys.count_at, "keynum");
        write_number_field(reply, "keynumidx", 0);
        write_number_field(reply, "firstkey", 1);
        write_number_field(reply, "keystep", 1);
    }
}

static void write_info(struct reply *reply, const struct command *command, const char *group)
{
    (void)group;
    reply_array(reply, 10);
    reply_text(reply, command->name);
    reply_integer(reply, command->arity);
    write_flags(reply, command);
    reply_integer(reply, command->keys.first);
    reply_integer(reply, command->keys.last);
    reply_integer(reply, command->keys.step);
    write_categories(reply, command);
    reply_set(reply, 0); // tips
    write_key_specs(reply, command);
    (command->subcommands != NULL ? reply_array : reply_set)(reply, subcommand_count(command));
    write_family(reply, command->subcommands, write_info);
}

// The whole syntax goes as one argument, which redis-cli shows as its hint.
static void write_docs(struct reply *reply, const struct command *command, const char *group)
{
    bool has_arguments = command->syntax[0] != '\0';
    reply_text(reply, command->name);
    reply_map(reply, 2 + has_arguments + (command->subcommands != NULL));
    write_text_field(reply, "summary", command->summary);
    write_text_field(reply, "group", group);
    if (has_arguments) {
        reply_text(reply, "arguments");
        reply_array(reply, 1);
        reply_map(reply, 2);
        write_text_field(reply, "name", command->syntax);
        write_text_field(reply, "type", "string");
    }
    if (command->subcommands != NULL) {
        reply_text(reply, "subcommands");
        reply_map(reply, subcommand_count(command));
        write_family(reply, command->subcommands, write_docs);
    }
}

static void write_names(struct reply *reply, const struct command *command, const char *group)
{
    (void)group;
    reply_text(reply, command->name);
    write_family(reply, command->subcommands, write_names);
}

// By a name such as "get" or "client|id". NULL if there is none.
static const struct command *find_by_full_name(const struct call *call, struct bytes name,
                                               const char **group)
{
    const struct command_table *table = &call->server->commands;
    const char *bar = memchr(name.data, '|', name.length);
    size_t length = bar != NULL ? (size_t)(bar - name.data) : name.length;
    const struct command *command = command_find(table, (struct bytes){name.data, length});
    if (command == NULL || (bar != NULL && command->subcommands == NULL))
        return NULL;
    if (bar != NULL) {
        *group = command->subcommands->group;
        return command_find_under(command, bytes_after(name, length + 1));
    }
    const struct command_family *const *family = table->families;
    while ((uintptr_t)command - (uintptr_t)(*family)->commands >=
           (*family)->count * sizeof(*command))
        family++;
    *group = (*family)->group;
    return command;
}

static void run_command_info(struct call *call)
{
    if (call->argc <= 2) {
        reply_array(&call->reply, count_all(call, false));
        write_all(call, write_info);
        return;
    }
    reply_array(&call->reply, call->argc - 2);
    for (size_t i = 2; i < call->argc && !call_reply_is_hopeless(call); i++) {
        const char *group;
        const struct command *command = find_by_full_name(call, call->argv[i], &group);
        if (command != NULL)
            write_info(&call->reply, command, group);
        else
            reply_null(&call->reply);
    }
}

static void run_command_docs(struct call *call)
{
    if (call->argc == 2) {
        reply_map(&call->reply, count_all(call, false));
        write_all(call, write_docs);
        return;
    }
    const char *group;
    size_t count = 0;
    for (size_t i = 2; i < call->argc; i++)
        count += find_by_full_name(call, call->argv[i], &group) != NULL;
    reply_map(&call->reply, count);
    for (size_t i = 2; i < call->argc && !call_reply_is_hopeless(call); i++) {
        const struct command *command = find_by_full_name(call, call->argv[i], &group);
        if (command != NULL)
            write_docs(&call->reply, command, group);
    }
}

static void run_command_count(struct call *call)
{
    reply_integer(&call->reply, (int64_t)count_all(call, false));
}

static void run_command_list(struct call *call)
{
    if (call->argc > 2) {
        call_fail(call, ERROR_SYNTAX);
        return;
    }
    reply_array(&call->reply, count_all(call, true));
    write_all(call, write_names);
}

static bool find_keys(struct call *call, const struct bytes *argv, size_t argc,
                      struct key_layout *layout)
{
    const struct command *command = command_resolve(&call->server->commands, argv, argc);
    if (command == NULL)
        return call_fail(call, "ERR Invalid command specified");
    if (!has_keys(command))
        return call_fail(call, "ERR The command has no key arguments");
    if (!command_takes(command, argc))
        return call_fail(call, "ERR Invalid number of arguments specified for command");
    *layout = command_keys(command, argv, argc);
    return command->keys.count_at == 0 || layout->count > layout->fixed_count ||
           call_fail(call, "ERR Invalid arguments specified for command");
}

static void run_command_getkeys(struct call *call)
{
    struct key_layout layout;
    if (!find_keys(call, call->argv + 2, call->argc - 2, &layout))
        return;
    reply_array(&call->reply, layout.count);
    for (size_t i = 0; i < layout.count; i++)
        reply_bulk(&call->reply, call->argv[2 + key_layout_position(&layout, i)]);
}

static const struct command subcommand_rows[] = {
    {"command|count", run_command_count, 2, .syntax = "", .summary = "Counts the commands."},
    {"command|list", run_command_list, -2, .syntax = "",
     .summary = "Names every command and subcommand."},
    {"command|info", run_command_info, -2, .syntax = "[name ...]",
     .summary = "Returns the arity, flags and key positions of commands."},
    {"command|docs", run_command_docs, -2, .syntax = "[name ...]",
     .summary = "Returns the syntax and summary of commands."},
    {"command|getkeys", run_command_getkeys, -4, .syntax = "command argument [argument ...]",
     .summary = "Picks out the keys of a request."},
    HELP_ROW("command"),
};

static const struct command_family subcommands =
    COMMAND_FAMILY("COMMAND", "server", subcommand_rows);

static const struct command rows[] = {
    {"command", run_command_info, -1, .syntax = "", .summary = "The same as COMMAND INFO.",
     .subcommands = &subcommands},
};

const struct command_family introspection_commands = COMMAND_FAMILY("Server", "server", rows);
