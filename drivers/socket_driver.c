#include "drivers/socket_driver.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/region.h"
#include "drivers/socket_transport.h"

// The admin socket takes up to 37 of these.
#define OTHER_FILES 64

// One region holds this, then each core's input buffer, then each core's streams.
struct socket_driver {
    struct driver driver;
    size_t size;
    int listen_fd;
    unsigned ready_count;
    struct socket_transport cores[SETTINGS_MAX_CORES];
};

// Raises the open-file limit as far as it goes. Staying under it means that accept never fails.
static size_t files_for_streams(unsigned core_count)
{
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    size_t files = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? limit.rlim_max : limit.rlim_cur;
    return files - MIN(files, OTHER_FILES + SOCKET_FILES_PER_CORE * core_count);
}

static bool listener_open(struct socket_driver *self, const union endpoint *endpoint,
                          struct failure *failure)
{
    int fd = socket(endpoint->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    self->listen_fd = fd;
    union endpoint *bound = &self->driver.endpoint;
    if (fd >= 0) {
        socket_tune(fd);
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
        if (bind(fd, &endpoint->any, endpoint_size(endpoint)) == 0 && listen(fd, INT_MAX) == 0 &&
            getsockname(fd, &bound->any, &(socklen_t){sizeof(*bound)}) == 0)
            return true;
    }
    int error = errno;
    const char *advice = "give --listen an address of this machine";
    if (error == EADDRINUSE)
        advice = "stop what listens there, or choose another port";
    else if (error == EACCES)
        advice = "choose a port above 1023";
    char text[ENDPOINT_MAX_TEXT];
    endpoint_format(endpoint, text);
    return fail_with(failure, "cannot listen on %s: %s; %s", text, strerror(error), advice);
}

static void socket_driver_destroy(struct driver *driver)
{
    struct socket_driver *self = CONTAINER_OF(driver, struct socket_driver, driver);
    if (self->listen_fd >= 0)
        close(self->listen_fd);
    for (unsigned core = 0; core < self->ready_count; core++)
        socket_transport_destroy(&self->cores[core]);
    region_unmap(self, self->size);
}

static bool transports_init(struct socket_driver *self, size_t capacity, struct failure *failure)
{
    unsigned count = self->driver.cores.count;
    char *inputs = (char *)(self + 1);
    struct socket_stream *streams = (struct socket_stream *)(inputs + count * SOCKET_INPUT_SIZE);
    for (unsigned core = 0; core < count; core++) {
        struct socket_transport *transport = &self->cores[self->ready_count++];
        transport->listen_fd = core == 0 ? self->listen_fd : -1;
        transport->siblings = self->cores;
        transport->sibling_count = count;
        transport->capacity = capacity;
        transport->input = inputs + core * SOCKET_INPUT_SIZE;
        transport->streams = streams + core * capacity;
        if (!socket_transport_init(transport))
            return fail_with(failure, "cannot set up epoll: %s; raise the open-file limit",
                             strerror(errno));
        self->driver.transports[core] = &transport->transport;
    }
    return true;
}

struct driver *socket_driver_create(const struct socket_options *options, struct failure *failure)
{
    if (!driver_check_cores(&options->cores, failure))
        return NULL;
    unsigned count = options->cores.count;
    size_t capacity = MIN(howmany(options->max_streams, count), files_for_streams(count) / count);
    if (capacity == 0) {
        fail_with(failure, "the open-file limit leaves no room for clients; raise ulimit -n");
        return NULL;
    }
    size_t size = sizeof(struct socket_driver) +
                  count * (SOCKET_INPUT_SIZE + capacity * sizeof(struct socket_stream));
    struct socket_driver *self = region_map(size);
    if (self == NULL) {
        fail_with(failure, "the system refused %zu bytes for sockets; free some memory", size);
        return NULL;
    }
    self->size = size;
    self->listen_fd = -1;
    self->driver.cores = options->cores;
    self->driver.max_streams = MIN(options->max_streams, capacity * count);
    self->driver.destroy = socket_driver_destroy;

    if ((options->listen == NULL || listener_open(self, options->listen, failure)) &&
        transports_init(self, capacity, failure))
        return &self->driver;
    socket_driver_destroy(&self->driver);
    return NULL;
}
