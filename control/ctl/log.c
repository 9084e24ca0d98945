// shrikectl log: polls a tap on the dataplane's cores, and prints a line for each command.
#include <inttypes.h>
#include <signal.h>
#include <sodium.h>

#include "api/summary.h"
#include "base/clock.h"
#include "base/safe_text.h"
#include "control/common/figure.h"
#include "control/ctl/commands.h"

#define BUSY_PAUSE_NS (2 * NS_PER_MS)
#define IDLE_PAUSE_NS (20 * NS_PER_MS)

struct listener {
    struct ctl *ctl;
    json_t *request;
    struct bytes pattern;
    uint64_t lines_left;
    uint64_t end_ns;
    bool has_started;
};

static json_t *describe(const struct summary_record *line)
{
    const uint64_t *numbers = line->numbers;
    return json_pack(
        "{s:I, s:o, s:o, s:o, s:o, s:o, s:b, s:I, s:I, s:I, s:b}", "time_ms",
        (json_int_t)numbers[LOGGED_UNIX_MS], "tenant", json_safe_text(line->tenant), "client",
        json_safe_text(line->texts[ITEM_ADDRESS]), "client_name",
        json_safe_text(line->texts[ITEM_CLIENT_NAME]), "command",
        json_safe_text(line->texts[ITEM_DETAIL]), "key",
        numbers[LOGGED_KEY_COUNT] > 0 ? json_safe_text(line->texts[ITEM_KEY]) : json_null(),
        "truncated", numbers[ITEM_FINGERPRINT] != 0, "keys", (json_int_t)numbers[LOGGED_KEY_COUNT],
        "bytes_in", (json_int_t)numbers[LOGGED_BYTES_IN], "bytes_out",
        (json_int_t)numbers[ITEM_BYTES], "failed", numbers[ITEM_ERRORS] != 0);
}

static void print_text(const char *before, struct bytes bytes, const char *after)
{
    char text[SAFE_TEXT_SIZE(SUMMARY_MAX_KEY)];
    printf("%s%s%s", before, safe_text_write(bytes, text, sizeof(text)), after);
}

static void print_line(const struct ctl *ctl, const struct summary_record *line)
{
    if (ctl->json) {
        json_t *object = describe(line);
        ctl_print_json(object);
        json_decref(object);
        return;
    }
    const uint64_t *numbers = line->numbers;
    printf("%s.%03" PRIu64, figure_clock((time_t)(numbers[LOGGED_UNIX_MS] / 1000)).text,
           numbers[LOGGED_UNIX_MS] % 1000);
    print_text(" ", line->tenant, "");
    print_text(" ", line->texts[ITEM_ADDRESS], "");
    if (line->texts[ITEM_CLIENT_NAME].length > 0)
        print_text(" (", line->texts[ITEM_CLIENT_NAME], ")");
    print_text(" ", line->texts[ITEM_DETAIL], "");
    printf(" in=%" PRIu64 " out=%" PRIu64 "%s", numbers[LOGGED_BYTES_IN], numbers[ITEM_BYTES],
           numbers[ITEM_ERRORS] != 0 ? " failed" : "");
    if (numbers[LOGGED_KEY_COUNT] > 1)
        printf(" keys=%" PRIu64, numbers[LOGGED_KEY_COUNT]);
    if (numbers[LOGGED_KEY_COUNT] > 0)
        print_text(" key=", line->texts[ITEM_KEY], numbers[ITEM_FINGERPRINT] != 0 ? "..." : "");
    putchar('\n');
}

static void print_reply(struct listener *listener)
{
    const struct ctl *ctl = listener->ctl;
    if (json_is_true(json_object_get(ctl->reply.body, "started")))
        fputs(listener->has_started ? "shrikectl: the log was interrupted, and goes on\n"
                                    : "shrikectl: listening\n",
              stderr);
    listener->has_started = true;
    struct summary_record line;
    for (struct bytes rest = ctl->reply.attachment;
         listener->lines_left > 0 && summary_read(&rest, &line); listener->lines_left--)
        print_line(ctl, &line);
    json_int_t dropped = field_integer(ctl->reply.body, "dropped");
    if (dropped > 0 && listener->lines_left > 0)
        printf(ctl->json ? "{\"dropped\": %lld}\n" : "... %lld commands dropped\n", dropped);
    fflush(stdout);
}

// Its tap would close by itself in a few seconds, but there are few taps.
static enum ctl_exit listen_until_stopped(struct listener *listener)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGPIPE);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    for (bool stops = false;;) {
        json_object_set_new(listener->request, "stop", json_boolean(stops));
        enum ctl_exit code =
            ctl_ask_with(listener->ctl, json_incref(listener->request), listener->pattern);
        if (code != CTL_OK)
            return code;
        print_reply(listener);
        if (stops)
            return CTL_OK;
        struct timespec pause = {
            .tv_nsec = listener->ctl->reply.attachment.length > 0 ? BUSY_PAUSE_NS : IDLE_PAUSE_NS};
        stops = listener->lines_left == 0 || ferror(stdout) ||
                clock_monotonic_ns() >= listener->end_ns ||
                sigtimedwait(&signals, NULL, &pause) > 0;
    }
}

static enum ctl_exit run_log(struct ctl *ctl, int argc, char **argv)
{
    static const struct option options[] = {
        {"tenant", required_argument, NULL, 't'},  {"key", required_argument, NULL, 'k'},
        {"client", required_argument, NULL, 'c'},  {"count", required_argument, NULL, 'n'},
        {"seconds", required_argument, NULL, 's'}, {0},
    };
    struct listener listener = {.ctl = ctl, .lines_left = UINT64_MAX, .pattern = BYTES("")};
    uint64_t seconds = 0;
    const char *tenant = "";
    const char *client = "";
    for (int option; (option = ctl_option(ctl, argc, argv, "n:", options)) != -1;) {
        tenant = option == 't' ? optarg : tenant;
        client = option == 'c' ? optarg : client;
        if (option == 'k')
            listener.pattern = safe_text_read(optarg, optarg);
        if (option == '?' ||
            (option == 'n' && !ctl_number(ctl, "--count", 1, INT64_MAX, &listener.lines_left)) ||
            (option == 's' && !ctl_number(ctl, "--seconds", 1, INT32_MAX, &seconds)))
            return CTL_USAGE;
    }
    if (optind < argc)
        return ctl_fail(ctl, CTL_USAGE, "unexpected '%s'", argv[optind]);
    listener.end_ns = seconds > 0 ? clock_monotonic_ns() + seconds * NS_PER_SECOND : UINT64_MAX;
    // The client's name is typed as it is shown, and so is text already.
    listener.request = json_pack("{s:s, s:I, s:o, s:s}", "op", "log", "listener",
                                 (json_int_t)randombytes_random() + 1, "tenant",
                                 json_safe_text(bytes_of_text(tenant)), "client", client);
    if (listener.request == NULL)
        return ctl_fail(ctl, CTL_USAGE, "--client is not valid UTF-8");
    enum ctl_exit code = listen_until_stopped(&listener);
    json_decref(listener.request);
    return code;
}

const struct ctl_command log_command = {
    "log", "Prints each command as it is answered, without its values.",
    "Usage: shrikectl log [OPTIONS]\n\n"
    "Runs until Ctrl-C. Lines that come faster than they are read are dropped and counted.\n"
    "With --json, each line is an object.\n\n"
    "  --tenant NAME       Only this tenant's commands.\n"
    "  --key PATTERN       Only commands with a key that matches, as for KEYS. Write any byte as\n"
    "                      \\xNN, and a backslash as two.\n"
    "  --client CLIENT     Only this client's: ADDRESS, ADDRESS:PORT or its name.\n"
    "  -n, --count COUNT   End after this many commands.\n"
    "  --seconds SECONDS   End after this long.\n",
    run_log};
