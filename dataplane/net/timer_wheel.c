#include "net/timer_wheel.h"

#include <stddef.h>
#include <sys/param.h>

static const uint64_t tick_us[WHEEL_LEVELS] = {1 << 8, 1 << 17};

void timer_wheel_init(struct timer_wheel *wheel, uint64_t now_us)
{
    for (unsigned i = 0; i < WHEEL_LEVELS; i++)
        wheel->levels[i] = (struct wheel_level){.tick = now_us / tick_us[i]};
}

void timer_cancel(struct timer *timer)
{
    if (timer->at_us != NEVER)
        LIST_REMOVE(timer, link);
    timer->at_us = NEVER;
}

void timer_set(struct timer_wheel *wheel, struct timer *timer, uint64_t at_us)
{
    timer_cancel(timer);
    timer->at_us = at_us;
    struct wheel_level *level = &wheel->levels[0];
    uint64_t tick = (at_us + tick_us[0] - 1) / tick_us[0];
    if (tick >= level->tick + WHEEL_SLOTS) {
        level = &wheel->levels[1];
        tick = MIN(at_us / tick_us[1], level->tick + WHEEL_SLOTS - 1);
    }
    tick = MAX(tick, level->tick);
    LIST_INSERT_HEAD(&level->slots[tick % WHEEL_SLOTS], timer, link);
}

struct timer *timer_wheel_pop(struct timer_wheel *wheel, uint64_t now_us)
{
    for (unsigned i = 0; i < WHEEL_LEVELS; i++) {
        struct wheel_level *level = &wheel->levels[i];
        uint64_t now = now_us / tick_us[i];
        if (now >= level->tick + WHEEL_SLOTS)
            level->tick = now - WHEEL_SLOTS + 1;
        for (; level->tick <= now; level->tick++) {
            struct timer *timer = LIST_FIRST(&level->slots[level->tick % WHEEL_SLOTS]);
            if (timer != NULL) {
                timer_cancel(timer);
                return timer;
            }
        }
    }
    return NULL;
}

uint64_t timer_wheel_next(const struct timer_wheel *wheel)
{
    uint64_t next = NEVER;
    for (unsigned i = 0; i < WHEEL_LEVELS; i++) {
        const struct wheel_level *level = &wheel->levels[i];
        uint64_t end = level->tick + WHEEL_SLOTS;
        for (uint64_t tick = level->tick; tick < end && tick * tick_us[i] < next; tick++) {
            if (!LIST_EMPTY(&level->slots[tick % WHEEL_SLOTS]))
                next = tick * tick_us[i];
        }
    }
    return next;
}
