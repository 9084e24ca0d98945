#include "control/ctl/ctl.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>

#include "api/runtime.h"
#include "base/decimal.h"

#define PATIENCE_SECONDS 30

static enum ctl_exit ctl_connect(struct ctl *ctl)
{
    char folder[PATH_MAX];
    struct failure failure;
    if (!runtime_find(ctl->node, folder, &failure))
        return ctl_fail(ctl, CTL_UNREACHABLE, "%s", failure.text);
    ctl->socket = runtime_connect(folder, RUNTIME_CONTROL, PATIENCE_SECONDS);
    if (ctl->socket >= 0)
        return CTL_OK;
    if (errno == ENOENT || errno == ECONNREFUSED)
        return ctl_fail(ctl, CTL_UNREACHABLE,
                        "the node's control daemon is not running; start it with "
                        "shrike-control --node %s",
                        folder);
    return ctl_fail(ctl, CTL_UNREACHABLE, "cannot open %s/" RUNTIME_CONTROL ".sock: %s", folder,
                    strerror(errno));
}

static enum ctl_exit ctl_receive(struct ctl *ctl)
{
    json_decref(ctl->reply.body);
    ctl->reply = (struct message){0};
    struct failure failure;
    if (!message_receive(ctl->socket, &ctl->reader, &ctl->reply, &failure))
        return ctl_fail(ctl, CTL_UNREACHABLE, "lost the control daemon: %s", failure.text);
    const char *error = message_error(&ctl->reply);
    return error == NULL ? CTL_OK : ctl_fail(ctl, CTL_FAILED, "%s", error);
}

enum ctl_exit ctl_ask(struct ctl *ctl, json_t *request)
{
    return ctl_ask_with(ctl, request, BYTES(""));
}

enum ctl_exit ctl_ask_with(struct ctl *ctl, json_t *request, struct bytes attachment)
{
    // jansson builds nothing from text that is not UTF-8.
    if (request == NULL)
        return ctl_fail(ctl, CTL_USAGE, "an argument is not UTF-8 text");
    enum ctl_exit code = ctl->socket < 0 ? ctl_connect(ctl) : CTL_OK;
    struct failure failure;
    if (code == CTL_OK &&
        !message_send(ctl->socket, &(struct message){request, attachment}, &failure))
        code = ctl_fail(ctl, CTL_UNREACHABLE, "cannot ask the control daemon: %s", failure.text);
    json_decref(request);
    return code == CTL_OK ? ctl_receive(ctl) : code;
}

enum ctl_exit ctl_show(struct ctl *ctl, json_t *request, void (*print)(json_t *reply))
{
    enum ctl_exit code = ctl_ask(ctl, request);
    if (code == CTL_OK)
        (ctl->json ? ctl_print_json : print)(ctl->reply.body);
    return code;
}

void ctl_print_json(json_t *body)
{
    json_dumpf(body, stdout, JSON_REAL_PRECISION(12));
    putchar('\n');
    fflush(stdout);
}

enum ctl_exit ctl_fail(struct ctl *ctl, enum ctl_exit code, const char *format, ...)
{
    struct failure failure;
    va_list arguments;
    va_start(arguments, format);
    failure_format(&failure, format, arguments);
    va_end(arguments);
    if (code == CTL_USAGE) {
        struct failure cause = failure;
        fail_with(&failure, "%s; see shrikectl %s%s--help", cause.text,
                  ctl->command ? ctl->command->name : "", ctl->command ? " " : "");
    }
    fprintf(stderr, "shrikectl: %s\n", failure.text);
    if (ctl->json) {
        json_t *body = message_failure(failure.text);
        ctl_print_json(body);
        json_decref(body);
    }
    return code;
}

int ctl_option(struct ctl *ctl, int argc, char **argv, const char *letters,
               const struct option *options)
{
    char quiet_letters[64];
    snprintf(quiet_letters, sizeof(quiet_letters), ":%s", letters);
    int option = getopt_long(argc, argv, quiet_letters, options, NULL);
    const char *word = argv[optind - 1];
    if (option == ':')
        ctl_fail(ctl, CTL_USAGE, "%s needs a value", word);
    else if (option == '?' && strncmp(word, "--", 2) == 0)
        ctl_fail(ctl, CTL_USAGE, "unknown option %.*s", (int)strcspn(word, "="), word);
    else if (option == '?')
        ctl_fail(ctl, CTL_USAGE, "unknown option -%c", optopt);
    return option == ':' ? '?' : option;
}

bool ctl_number(struct ctl *ctl, const char *name, uint64_t least, uint64_t most, uint64_t *value)
{
    int64_t number;
    if (!decimal_parse(bytes_of_text(optarg), &number) || number < (int64_t)least ||
        number > (int64_t)most) {
        ctl_fail(ctl, CTL_USAGE,
                 "%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", name, least,
                 most, optarg);
        return false;
    }
    *value = (uint64_t)number;
    return true;
}

void ctl_print_deferral(json_t *reply)
{
    if (json_object_get(reply, "deferred") != NULL)
        printf("It takes effect at the next start or reload: %s.\n", field_text(reply, "deferred"));
}
