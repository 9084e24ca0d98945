// shrike-control: finds its node, then runs the modules until it is told to stop.
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>

#include "base/clock.h"
#include "control/daemon/dataplane.h"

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

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    struct settings settings;
    struct control control = {.settings = &settings, .started_ms = clock_unix_ms()};
    struct failure failure;
    enum settings_outcome outcome = settings_load(&settings, argc, argv, stdout, &failure);
    if (outcome == SETTINGS_ANSWERED ||
        (outcome == SETTINGS_READY &&
         runtime_listen(&control.listener, settings.runtime_dir, RUNTIME_CONTROL, &failure) &&
         control_run(&control, &failure)))
        return EXIT_SUCCESS;
    control_log("%s", failure.text);
    return EXIT_FAILURE;
}
