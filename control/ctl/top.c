// shrikectl top: asks for a report every second, and never waits for it with the keyboard shut.
#include <curses.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "api/runtime.h"
#include "base/clock.h"
#include "control/ctl/commands.h"
#include "control/ctl/top_screen.h"
#include "control/insight/insight.h"

#define DEFAULT_WINDOW 5
#define SCREEN_ROWS 50
#define PATIENCE_NS (3 * NS_PER_SECOND)

struct top {
    struct ctl *ctl;
    json_t *request;
    uint64_t count; // of reports still to show
    char folder[PATH_MAX];
    json_t *report;
    enum top_ranking ranking;
    uint64_t asked_ns;
    bool is_awaited;
    struct failure trouble; // empty while reports come
};

static void top_disconnect(struct top *top)
{
    close(top->ctl->socket);
    top->ctl->socket = -1;
    top->is_awaited = false;
}

static void top_ask(struct top *top)
{
    struct ctl *ctl = top->ctl;
    top->asked_ns = clock_monotonic_ns();
    if (ctl->socket < 0)
        ctl->socket = runtime_connect(top->folder, RUNTIME_CONTROL, 1);
    if (ctl->socket < 0) {
        fail_with(&top->trouble, "the control daemon is not running");
        return;
    }
    top->is_awaited = true;
    if (!message_send(ctl->socket, &(struct message){.body = top->request}, &top->trouble))
        top_disconnect(top);
}

static void top_receive(struct top *top)
{
    struct ctl *ctl = top->ctl;
    size_t room;
    char *space = message_reader_space(&ctl->reader, &room);
    ssize_t count = recv(ctl->socket, space, room, MSG_DONTWAIT);
    struct message reply;
    enum message_progress progress =
        count > 0 ? message_reader_advance(&ctl->reader, (size_t)count, &reply, &top->trouble)
                  : MESSAGE_INVALID;
    if (progress == MESSAGE_PARTIAL)
        return;
    message_reader_reset(&ctl->reader);
    if (progress == MESSAGE_INVALID) {
        fail_with(&top->trouble, "lost the control daemon");
        top_disconnect(top);
        return;
    }
    top->is_awaited = false;
    if (message_error(&reply) != NULL) {
        fail_with(&top->trouble, "%s", message_error(&reply));
        json_decref(reply.body);
        return;
    }
    top->trouble.text[0] = '\0';
    json_decref(top->report);
    top->report = reply.body;
    top->count--;
}

// False to quit. A resize comes as a key too, and needs only the next drawing.
static bool top_read_keys(struct top *top)
{
    for (int key; (key = getch()) != ERR;) {
        if (key == 'q' || key == 'Q')
            return false;
        if (key == 'r' || key == 't' || key == 's')
            top->ranking = key == 'r' ? TOP_BY_REQUESTS : key == 't' ? TOP_BY_BYTES : TOP_BY_SIZE;
    }
    return true;
}

static void top_loop(struct top *top, int stop_signals)
{
    while (top_read_keys(top)) {
        uint64_t waited_ns = clock_monotonic_ns() - top->asked_ns;
        if (!top->is_awaited && waited_ns >= NS_PER_SECOND)
            top_ask(top);
        else if (waited_ns >= PATIENCE_NS)
            fail_with(&top->trouble, "the control daemon does not answer");
        top_screen_draw(top->report, top->ranking, top->trouble.text[0] ? top->trouble.text : NULL);
        if (top->count == 0)
            return;

        struct pollfd events[] = {
            {stop_signals, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}, {top->ctl->socket, POLLIN, 0}};
        uint64_t into_second_ns = (clock_monotonic_ns() - top->asked_ns) % NS_PER_SECOND;
        poll(events, COUNT_OF(events), (int)((NS_PER_SECOND - into_second_ns) / NS_PER_MS) + 1);
        if (events[0].revents != 0 || (events[1].revents & (POLLHUP | POLLERR | POLLNVAL)) != 0)
            return;
        if (events[2].revents != 0)
            top_receive(top);
    }
}

// The first request fails as any command's does, before the screen is taken over.
static enum ctl_exit top_show(struct top *top)
{
    struct ctl *ctl = top->ctl;
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return ctl_fail(ctl, CTL_USAGE, "top needs a terminal; use --json, or shrikectl insight");
    if (!runtime_find(ctl->node, top->folder, &top->trouble))
        return ctl_fail(ctl, CTL_UNREACHABLE, "%s", top->trouble.text);
    json_object_set_new(top->request, "top", json_integer(SCREEN_ROWS));
    enum ctl_exit code = ctl_ask(ctl, json_incref(top->request));
    if (code != CTL_OK)
        return code;
    message_reader_reset(&ctl->reader);

    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    setlocale(LC_CTYPE, "");
    SCREEN *screen = newterm(NULL, stdout, stdin);
    if (screen == NULL)
        return ctl_fail(ctl, CTL_FAILED, "this terminal is unknown; set TERM, as in TERM=xterm");
    cbreak();
    noecho();
    curs_set(0);
    nodelay(stdscr, true);
    keypad(stdscr, true);

    top->report = json_incref(ctl->reply.body);
    top->asked_ns = clock_monotonic_ns();
    top->count--;
    int stop_signals = signalfd(-1, &signals, SFD_CLOEXEC);
    top_loop(top, stop_signals);
    close(stop_signals);
    json_decref(top->report);
    endwin();
    delscreen(screen);
    return CTL_OK;
}

static enum ctl_exit top_print(struct top *top)
{
    for (;;) {
        enum ctl_exit code = ctl_show(top->ctl, json_incref(top->request), NULL);
        if (code != CTL_OK || --top->count == 0 || ferror(stdout))
            return code;
        sleep(1);
    }
}

static enum ctl_exit run_top(struct ctl *ctl, int argc, char **argv)
{
    static const struct option options[] = {
        {"seconds", required_argument, NULL, 's'},
        {"tenant", required_argument, NULL, 't'},
        {"count", required_argument, NULL, 'n'},
        {0},
    };
    struct top top = {.ctl = ctl, .count = UINT64_MAX};
    uint64_t seconds = DEFAULT_WINDOW;
    const char *tenant = NULL;
    for (int option; (option = ctl_option(ctl, argc, argv, "n:", options)) != -1;) {
        if (option == 't')
            tenant = optarg;
        if (option == '?' ||
            (option == 's' && !ctl_number(ctl, "--seconds", 1, INSIGHT_MAX_WINDOW, &seconds)) ||
            (option == 'n' && !ctl_number(ctl, "--count", 1, INT64_MAX, &top.count)))
            return CTL_USAGE;
    }
    if (optind < argc)
        return ctl_fail(ctl, CTL_USAGE, "unexpected '%s'", argv[optind]);
    top.request = json_pack("{s:s, s:i, s:o*}", "op", "insight", "seconds", (int)seconds, "tenant",
                            tenant != NULL ? json_safe_text(bytes_of_text(tenant)) : NULL);
    enum ctl_exit code = ctl->json ? top_print(&top) : top_show(&top);
    json_decref(top.request);
    return code;
}

const struct ctl_command top_command = {
    "top", "Shows the busiest keys, clients and tenants, live.",
    "Usage: shrikectl top [OPTIONS]\n\n"
    "The screen changes every second. Press r, t or s to rank keys by requests, traffic or size,\n"
    "and q to quit. With --json, each second prints the report of shrikectl insight on a line.\n\n"
    "  --seconds SECONDS   The window that the figures cover. Default: 5.\n"
    "  --tenant NAME       Show only this tenant.\n"
    "  -n, --count COUNT   End after this many reports.\n",
    run_top};
