#include "drivers/sleeper.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/compiler.h"

enum {
    AWAKE,
    ASLEEP,
    WOKEN,
};

bool sleeper_init(struct sleeper *sleeper)
{
    sleeper->state = AWAKE;
    sleeper->event_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    return sleeper->event_fd >= 0;
}

void sleeper_destroy(struct sleeper *sleeper)
{
    close(sleeper->event_fd);
}

void sleeper_sleep(struct sleeper *sleeper, int input_fd, uint64_t limit_ns)
{
    if (limit_ns > 0 && atomic_exchange(&sleeper->state, ASLEEP) != WOKEN) {
        struct pollfd watched[] = {{sleeper->event_fd, POLLIN, 0}, {input_fd, POLLIN, 0}};
        struct timespec limit = {(time_t)(limit_ns / NS_PER_SECOND),
                                 (long)(limit_ns % NS_PER_SECOND)};
        eventfd_t wakes;
        if (ppoll(watched, COUNT_OF(watched), &limit, NULL) > 0 && watched[0].revents != 0)
            eventfd_read(sleeper->event_fd, &wakes);
        // A socket whose interface went down would end every sleep until its error is read.
        if ((watched[1].revents & POLLERR) != 0)
            getsockopt(input_fd, SOL_SOCKET, SO_ERROR, &(int){0}, &(socklen_t){sizeof(int)});
    }
    // An exchange, not a store: it must acquire from a waker's exchange.
    atomic_exchange(&sleeper->state, AWAKE);
}

void sleeper_wake(struct sleeper *sleeper)
{
    if (atomic_exchange(&sleeper->state, WOKEN) == ASLEEP)
        eventfd_write(sleeper->event_fd, 1);
}

uint64_t sleep_limit(uint64_t limit_ns, uint64_t deadline_ns)
{
    uint64_t now_ns = clock_monotonic_ns();
    return deadline_ns <= now_ns ? 0 : MIN(limit_ns, deadline_ns - now_ns);
}
