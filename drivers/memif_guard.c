#include "drivers/memif_guard.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <rte_alarm.h>
#include <rte_ethdev.h>

#include "base/compiler.h"

// How long the interrupt thread is left to its own work before the link is looked at again.
#define RECHECK_US 5000
#define FILES_TO_SEARCH 1024
#define MAX_WATCHED 16

static bool address_is(const struct sockaddr_un *address, const char *name)
{
    bool is_abstract = address->sun_path[0] == '\0';
    return address->sun_family == AF_UNIX &&
           strncmp(address->sun_path + is_abstract, name, sizeof(address->sun_path) - 1) == 0;
}

static bool is_control_socket(int fd, const char *name)
{
    struct sockaddr_un own = {0};
    struct sockaddr_un peer = {0};
    if (getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof(own)}) != 0)
        return false;
    return address_is(&own, name) ||
           (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)}) == 0 &&
            address_is(&peer, name));
}

static void set_open(struct memif_guard *guard, bool is_open)
{
    pthread_mutex_lock(&guard->lock);
    guard->is_open = is_open;
    pthread_mutex_unlock(&guard->lock);
}

static void open_until_news(struct memif_guard *guard)
{
    struct pollfd watched[MAX_WATCHED] = {{guard->stop_fd, POLLIN, 0}};
    nfds_t count = 1;
    for (int fd = 0; fd < FILES_TO_SEARCH && count < MAX_WATCHED; fd++) {
        if (is_control_socket(fd, guard->socket_name))
            watched[count++] = (struct pollfd){fd, POLLIN, 0};
    }
    set_open(guard, true);
    poll(watched, count, -1);
    set_open(guard, false);
}

static void on_alarm(void *context)
{
    struct memif_guard *guard = context;
    struct rte_eth_link link;
    if (rte_eth_link_get_nowait(guard->port_id, &link) == 0 && link.link_status == RTE_ETH_LINK_UP)
        open_until_news(guard);
    if (eventfd_read(guard->stop_fd, &(eventfd_t){0}) != 0) {
        CHECK(rte_eal_alarm_set(RECHECK_US, on_alarm, guard) == 0);
        return;
    }
    rte_eth_dev_stop(guard->port_id);
    rte_eth_dev_close(guard->port_id);
    sem_post(&guard->closed);
    // The driver leaves its listener registered, with pointers to freed memory, which this thread
    // would follow.
    for (;;)
        pause();
}

bool memif_guard_start(struct memif_guard *guard, uint16_t port_id, const char *socket_name)
{
    *guard = (struct memif_guard){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .port_id = port_id,
        .stop_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
    };
    if (guard->stop_fd < 0)
        return false;
    sem_init(&guard->closed, 0, 0);
    snprintf(guard->socket_name, sizeof(guard->socket_name), "%s", socket_name);
    CHECK(rte_eal_alarm_set(1, on_alarm, guard) == 0);
    return true;
}

void memif_guard_close_port(struct memif_guard *guard)
{
    eventfd_write(guard->stop_fd, 1);
    CHECK(TEMP_FAILURE_RETRY(sem_wait(&guard->closed)) == 0);
    sem_destroy(&guard->closed);
    close(guard->stop_fd);
}
