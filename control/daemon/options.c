#include "control/daemon/options.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/version.h"
#include "control/daemon/command_line.h"

#define HELLO_SECONDS 5

static const char help[] =
    "The control daemon of a Shrike node, which answers shrikectl.\n"
    "\n"
    "Usage:\n"
    "  shrike-control                  for the only node that runs here, with its settings\n"
    "  shrike-control --node NODE      for that one: a name from shrikectl nodes, the process ID\n"
    "                                  of its shrike, or its runtime-dir\n"
    "  shrike-control SHRIKE-OPTIONS   with the options of its shrike, such as --config FILE. If\n"
    "                                  they set runtime-dir, it may start before shrike does.\n"
    "\n"
    "SIGHUP reloads the config file. SIGINT and SIGTERM stop the daemon, and never the node.";

// Takes --node out of `argv`.
static enum settings_outcome own_flags_take(char **argv, const char **node)
{
    char **kept = argv + 1;
    for (char **word = argv + 1; *word != NULL; word++) {
        bool is_version = strcmp(*word, "--version") == 0;
        if (is_version || strcmp(*word, "--help") == 0 || strcmp(*word, "-h") == 0) {
            if (is_version)
                version_print(stdout, "shrike-control");
            else
                puts(help);
            return SETTINGS_ANSWERED;
        }
        if (strncmp(*word, "--node=", strlen("--node=")) == 0)
            *node = *word + strlen("--node=");
        else if (strcmp(*word, "--node") == 0 && word[1] != NULL)
            *node = *++word;
        else
            *kept++ = *word;
    }
    *kept = NULL;
    return SETTINGS_READY;
}

// NULL if the dataplane does not answer.
static char **dataplane_flags(const char *folder, char **more)
{
    int socket = runtime_connect(folder, RUNTIME_DATAPLANE, HELLO_SECONDS);
    if (socket < 0)
        return NULL;
    struct message request = {.body = json_pack("{s:s}", "op", "hello")};
    struct message hello = {0};
    struct message_reader reader = {0};
    struct failure failure;
    bool has_answered = message_send(socket, &request, &failure) &&
                        message_receive(socket, &reader, &hello, &failure);
    char **argv = has_answered ? command_line_adopt(&hello, more) : NULL;
    json_decref(request.body);
    json_decref(hello.body);
    message_reader_reset(&reader);
    close(socket);
    return argv;
}

static bool options_load(struct daemon_options *options, struct failure *failure)
{
    struct configuration_source source = {options->argv, .is_second_reader = true};
    return configuration_load(&options->configuration, &source, failure);
}

static bool node_choose(struct daemon_options *options, const char *node, struct failure *failure)
{
    const struct settings *settings = &options->configuration.settings;
    bool has_file = settings->config[0] != '\0';
    if (has_file && !options_load(options, failure))
        return false;
    if (settings->runtime_dir[0] != '\0')
        snprintf(options->folder, sizeof(options->folder), "%s", settings->runtime_dir);
    else if (!runtime_find(node, options->folder, failure))
        return false;
    if (has_file)
        return true;

    // The working folder is about to change.
    char absolute[PATH_MAX];
    if (realpath(options->folder, absolute) != NULL)
        memcpy(options->folder, absolute, sizeof(absolute));
    options->adopted = dataplane_flags(options->folder, options->argv + 1);
    if (options->adopted != NULL)
        options->argv = options->adopted;
    return options_load(options, failure);
}

enum settings_outcome daemon_options_read(struct daemon_options *options, char **argv,
                                          struct failure *failure)
{
    const char *node = NULL;
    options->argv = argv;
    enum settings_outcome outcome = own_flags_take(argv, &node);
    if (outcome == SETTINGS_READY)
        outcome = configuration_read_flags(&options->configuration, argv, stdout, failure);
    if (outcome == SETTINGS_READY && !node_choose(options, node, failure))
        return SETTINGS_INVALID;
    return outcome;
}
