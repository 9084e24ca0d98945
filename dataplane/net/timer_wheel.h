// Timers on two wheels: one of 256 microseconds a slot, and one 512 times coarser. Every
// operation but timer_wheel_next takes constant time.
//
// A timer is at most one slot late, but a distant one comes early. Its owner looks at what is
// really due and sets it again. So a deadline that moves later costs nothing until then.
#pragma once

#include <stdint.h>
#include <sys/queue.h>

#define NEVER UINT64_MAX
#define US_PER_MS UINT64_C(1000)
#define US_PER_SECOND UINT64_C(1000000)
#define WHEEL_SLOTS 1024
#define WHEEL_LEVELS 2

struct timer {
    uint64_t at_us; // NEVER while it is not set
    LIST_ENTRY(timer) link;
};

struct timer_wheel {
    struct wheel_level {
        uint64_t tick; // slots of earlier ticks are empty
        LIST_HEAD(, timer) slots[WHEEL_SLOTS];
    } levels[WHEEL_LEVELS];
};

void timer_wheel_init(struct timer_wheel *wheel, uint64_t now_us);
void timer_set(struct timer_wheel *wheel, struct timer *timer, uint64_t at_us);
void timer_cancel(struct timer *timer);
// Takes off one timer whose slot has come. NULL if there is none.
struct timer *timer_wheel_pop(struct timer_wheel *wheel, uint64_t now_us);
// When timer_wheel_pop will next find a timer.
uint64_t timer_wheel_next(const struct timer_wheel *wheel);

static inline void timer_bring_forward(struct timer_wheel *wheel, struct timer *timer,
                                       uint64_t at_us)
{
    if (at_us < timer->at_us)
        timer_set(wheel, timer, at_us);
}
