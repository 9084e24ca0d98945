#include "control/daemon/timer.h"

#include <stdlib.h>

struct timer {
    struct event *event;
    void (*fire)(void *context);
    void *context;
    bool repeats;
};

static void on_event(UNUSED evutil_socket_t socket, UNUSED short what, void *context)
{
    struct timer *timer = context;
    if (!timer->repeats)
        timer_cancel(timer);
    timer->fire(timer->context);
}

struct timer *timer_new(struct control *control, void (*fire)(void *context), void *context)
{
    struct timer *timer = control_allocate(sizeof(*timer));
    *timer = (struct timer){event_new(control->events, -1, EV_PERSIST, on_event, timer), fire,
                            context, false};
    CHECK(timer->event != NULL);
    return timer;
}

void timer_every(struct timer *timer, unsigned ms)
{
    event_add(timer->event, &(struct timeval){ms / 1000, (suseconds_t)(ms % 1000) * 1000});
    timer->repeats = true;
}

void timer_once(struct timer *timer, unsigned ms)
{
    timer_every(timer, ms);
    timer->repeats = false;
}

void timer_cancel(struct timer *timer)
{
    event_del(timer->event);
}

void timer_free(struct timer *timer)
{
    if (timer != NULL)
        event_free(timer->event);
    free(timer);
}
