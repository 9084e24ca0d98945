// CONFIG, over the table of settings.
#include <inttypes.h>

#include "commands/access.h"
#include "commands/families.h"
#include "commands/glob.h"
#include "commands/text.h"

// Those that tell a client how its own requests are treated.
static bool is_shown_to_tenants(struct bytes name)
{
    static const char *const shown[] = {"maxmemory",
                                        "maxmemory-policy",
                                        "max-request",
                                        "timeout",
                                        "slowlog-log-slower-than",
                                        "slowlog-max-len",
                                        "save",
                                        "appendonly",
                                        "databases"};
    for (size_t i = 0; i < COUNT_OF(shown); i++) {
        if (bytes_are_word(name, shown[i]))
            return true;
    }
    return false;
}

// The name to show a setting under, which is empty if no argument asks for it.
static struct bytes name_as_asked(const struct call *call, const struct setting *setting)
{
    struct bytes name = bytes_of_text(setting_name(setting));
    if (!call_is_operators(call) && !is_shown_to_tenants(name))
        return BYTES("");
    for (size_t i = 2; i < call->argc; i++) {
        if (bytes_are_word(call->argv[i], name.data))
            return call->argv[i];
        if (glob_match_any_case(call->argv[i], name))
            return name;
    }
    return BYTES("");
}

static void run_config_get(struct call *call)
{
    struct bytes *names = call->scratch;
    size_t count = 0;
    for (size_t i = 0; setting_at(i) != NULL; i++) {
        names[i] = name_as_asked(call, setting_at(i));
        count += names[i].length > 0;
    }
    reply_map(&call->reply, count);
    for (size_t i = 0; setting_at(i) != NULL; i++) {
        struct bytes name = names[i];
        if (name.length == 0)
            continue;
        char value[SETTINGS_MAX_VALUE];
        setting_format(setting_at(i), call->server->settings, value);
        if (!call_is_operators(call) && bytes_are_word(name, "maxmemory"))
            snprintf(value, sizeof(value), "%" PRIu64, call_tenant(call)->spec.memory);
        reply_bulk(&call->reply, name);
        reply_text(&call->reply, value);
    }
}

static bool fail_to_set(struct call *call, struct bytes name, const char *reason)
{
    reply_error(&call->reply, "ERR CONFIG SET failed (possibly related to argument '%.*s') - %s",
                quoted_size(name), name.data, reason);
    return false;
}

static bool check_names(struct call *call)
{
    if (call->argc % 2 != 0)
        return call_fail(call, ERROR_SYNTAX);
    for (size_t at = 2; at < call->argc; at += 2) {
        struct bytes name = call->argv[at];
        const struct setting *setting = setting_find(name);
        if (setting == NULL) {
            reply_error(&call->reply,
                        "ERR Unknown option or number of arguments for CONFIG SET - '%.*s'",
                        quoted_size(name), name.data);
            return false;
        }
        if (!setting_is_live(setting))
            return fail_to_set(call, name, "can't set immutable config");
        for (size_t earlier = 2; earlier < at; earlier += 2) {
            if (setting_find(call->argv[earlier]) == setting)
                return fail_to_set(call, name, "duplicate parameter");
        }
    }
    return true;
}

static bool apply(struct call *call, struct settings *settings)
{
    for (size_t at = 2; at < call->argc; at += 2) {
        struct failure failure;
        if (!setting_parse(setting_find(call->argv[at]), settings, call->argv[at + 1], &failure))
            return fail_to_set(call, call->argv[at], failure.text);
    }
    return true;
}

static void run_config_set(struct call *call)
{
    _Static_assert(sizeof(struct settings) <= CALL_SCRATCH_SIZE, "the trial copy must fit");
    struct settings *trial = memset(call->scratch, 0, sizeof(*trial));
    if (check_names(call) && apply(call, trial) && apply(call, call->server->settings))
        reply_ok(&call->reply);
}

static void run_config_resetstat(struct call *call)
{
    for (unsigned i = 0; i < call->server->core_count; i++) {
        struct server_core *core = &call->server->cores[i];
#define NOTE_AT_RESET(name) counter_set(&core->at_reset.name, counter_read(&core->statistics.name));
        CORE_STATISTICS(NOTE_AT_RESET)
#undef NOTE_AT_RESET
        counter_set(&core->longest_slice_us, 0);
    }
    call->server->totals_at_reset = server_key_totals(call->server);
    reply_ok(&call->reply);
}

static const struct command subcommand_rows[] = {
    {"config|get", run_config_get, -3, COMMAND_SESSION, .syntax = "pattern [pattern ...]",
     .summary = "Returns the settings whose names match."},
    {"config|set", run_config_set, -4, COMMAND_ALL_STORES | COMMAND_SECRET | COMMAND_OPERATOR,
     .syntax = "name value [name value ...]",
     .summary = "Changes live settings: all of them, or none."},
    {"config|resetstat", run_config_resetstat, 2, COMMAND_ALL_STORES | COMMAND_OPERATOR,
     .syntax = "", .summary = "Starts the Stats section of INFO from zero."},
    HELP_ROW("config"),
};

static const struct command_family subcommands =
    COMMAND_FAMILY("CONFIG", "server", subcommand_rows);

static const struct command rows[] = {
    {"config", NULL, -2, .syntax = "subcommand", .summary = "Reads and changes settings.",
     .subcommands = &subcommands},
};

const struct command_family config_commands = COMMAND_FAMILY("Server", "server", rows);
