// Keeps a memif port's rings mapped while a core uses them.
//
// When the peer leaves, DPDK's interrupt thread unmaps the rings with no regard to a burst in
// progress. So while the link is up, the guard keeps that thread waiting in an alarm callback. When
// a control socket has news, it shuts the cores out before it lets the thread go on.
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>

struct memif_guard {
    pthread_mutex_t lock; // held for each burst
    bool is_open;         // under `lock`; written by the interrupt thread
    uint16_t port_id;
    int stop_fd; // readable once the port is to close
    sem_t closed;
    char socket_name[108];
};

// `socket_name` is that of the port's control socket. False, with errno set, if it fails.
bool memif_guard_start(struct memif_guard *guard, uint16_t port_id, const char *socket_name);
// Stops and closes the port on the interrupt thread, so that this cannot cross a peer's leaving.
// That thread then does nothing more, so the EAL cannot be stopped: it would wait for it.
void memif_guard_close_port(struct memif_guard *guard);

// False while the link is down. If true, call memif_guard_leave after the burst.
static inline bool memif_guard_enter(struct memif_guard *guard)
{
    pthread_mutex_lock(&guard->lock);
    bool is_open = guard->is_open;
    if (!is_open)
        pthread_mutex_unlock(&guard->lock);
    return is_open;
}

static inline void memif_guard_leave(struct memif_guard *guard)
{
    pthread_mutex_unlock(&guard->lock);
}
