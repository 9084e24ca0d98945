// Timers on the daemon's loop.
#pragma once

#include "control/daemon/control.h"

struct timer;

// It does nothing until it is set. `fire` may set or destroy it.
struct timer *timer_new(struct control *control, void (*fire)(void *context), void *context);
// Each replaces the earlier setting.
void timer_once(struct timer *timer, unsigned ms);
void timer_every(struct timer *timer, unsigned ms);
void timer_cancel(struct timer *timer);
// Takes NULL too.
void timer_free(struct timer *timer);
