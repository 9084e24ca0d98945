// shrike-control: finds its node, then runs the modules until it is told to stop.
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "control/daemon/dataplane.h"
#include "control/daemon/options.h"

#define EXIT_USAGE 2

static void on_stop(UNUSED evutil_socket_t signal, UNUSED short what, void *events)
{
    event_base_loopbreak(events);
}

static bool control_run(struct control *control, struct failure *failure)
{
    control->events = event_base_new();
    CHECK(control->events != NULL && sodium_init() >= 0);
    struct event *stops[] = {evsignal_new(control->events, SIGINT, on_stop, control->events),
                             evsignal_new(control->events, SIGTERM, on_stop, control->events)};
    for (size_t i = 0; i < COUNT_OF(stops); i++)
        event_add(stops[i], NULL);
    dataplane_start(control);
    bool has_started = modules_start(control, failure);
    if (has_started) {
        printf("control ready in %s\n", control->listener.folder);
        fflush(stdout);
        sd_notify(0, "READY=1");
        event_base_dispatch(control->events);
        dataplane_stop(control);
        modules_stop(control);
    }
    dataplane_free(control);
    for (size_t i = 0; i < COUNT_OF(stops); i++)
        event_free(stops[i]);
    event_base_free(control->events);
    runtime_close(&control->listener);
    return has_started;
}

int main(UNUSED int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN); // until it can reload
    struct daemon_options options = {0};
    struct failure failure;
    enum settings_outcome outcome = daemon_options_read(&options, argv, &failure);
    struct control control = {.settings = &options.configuration.settings,
                              .argv = options.argv,
                              .started_ms = clock_unix_ms()};
    bool is_done = outcome == SETTINGS_ANSWERED ||
                   (outcome == SETTINGS_READY &&
                    runtime_listen(&control.listener, options.folder, RUNTIME_CONTROL, &failure) &&
                    control_run(&control, &failure));
    free(options.adopted);
    if (is_done)
        return EXIT_SUCCESS;
    control_log("%s", failure.text);
    return outcome == SETTINGS_INVALID ? EXIT_USAGE : EXIT_FAILURE;
}
