// shrikectl: the options that every command takes, and the choice of command.
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/version.h"
#include "control/ctl/commands.h"

static const struct ctl_command *const commands[] = {
#define COMMAND_ROW(name) &(name),
    CTL_COMMANDS(COMMAND_ROW)
#undef COMMAND_ROW
};

static void print_help(const struct ctl_command *command)
{
    if (command != NULL) {
        printf("%s\n\n%s", command->summary, command->help);
    } else {
        puts("Looks into a Shrike node, and changes it.\n\n"
             "Usage: shrikectl COMMAND [ARGUMENTS]\n\nCommands:");
        for (size_t i = 0; i < COUNT_OF(commands); i++)
            printf("  %-9s %s\n", commands[i]->name, commands[i]->summary);
    }
    puts("\nFor every command:\n"
         "  --json       Print JSON, one object a line.\n"
         "  --node NODE  Which node, if several run: a name from shrikectl nodes, a process ID,\n"
         "               or a runtime-dir. The default is $SHRIKE_NODE.\n"
         "  --help       Explain the command.\n\n"
         "Exit status: 0 done, 1 refused or failed, 2 wrong usage, 3 no daemon answers.");
}

static enum ctl_exit run(struct ctl *ctl, int argc, char **argv)
{
    bool wants_help = false;
    bool are_options = true;
    int kept = 0;
    for (int i = 1; i < argc; i++) {
        const char *word = are_options ? argv[i] : "";
        are_options &= strcmp(word, "--") != 0;
        if (strcmp(word, "--json") == 0)
            ctl->json = true;
        else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 ||
                 (kept == 0 && strcmp(word, "help") == 0))
            wants_help = true;
        else if (strncmp(word, "--node=", strlen("--node=")) == 0)
            ctl->node = word + strlen("--node=");
        else if (strcmp(word, "--node") != 0)
            argv[kept++] = argv[i];
        else if ((ctl->node = argv[++i]) == NULL)
            return ctl_fail(ctl, CTL_USAGE, "--node needs a value");
    }
    argv[kept] = NULL;
    if (ctl->node != NULL && ctl->node[0] == '\0')
        ctl->node = NULL;
    if (kept > 0 && strcmp(argv[0], "--version") == 0) {
        version_print(stdout, "shrikectl");
        return CTL_OK;
    }
    for (size_t i = 0; kept > 0 && i < COUNT_OF(commands); i++) {
        if (strcmp(argv[0], commands[i]->name) == 0)
            ctl->command = commands[i];
    }
    if (kept > 0 && ctl->command == NULL)
        return ctl_fail(ctl, CTL_USAGE, "unknown command '%s'", argv[0]);
    if (ctl->command != NULL && !wants_help)
        return ctl->command->run(ctl, kept, argv);
    print_help(ctl->command);
    return wants_help ? CTL_OK : CTL_USAGE;
}

int main(int argc, char **argv)
{
    struct ctl ctl = {.socket = -1, .node = getenv("SHRIKE_NODE")};
    enum ctl_exit code = run(&ctl, argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout))
        code = ctl_fail(&ctl, CTL_FAILED, "cannot write the output: %s", strerror(errno));
    json_decref(ctl.reply.body);
    message_reader_reset(&ctl.reader);
    return (int)code;
}
