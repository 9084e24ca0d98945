// Lanes that are TCP connections.
#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

#include "api/settings.h"
#include "api/tenant.h"
#include "tests/bench/load_state.h"

// Connections open a few at a time, so as not to overflow the server's accept queue.
#define CONNECT_WINDOW 64

static struct load *load_of(struct stream_handler *handler)
{
    return CONTAINER_OF(handler, struct load, handler);
}

static void send_auth(struct load *load, struct lane *lane)
{
    const char *password = load->plan->password;
    const char *user = load->plan->user != NULL ? load->plan->user : "default";
    char text[SETTINGS_MAX_PASSWORD + TENANT_MAX_NAME + 48];
    snprintf(text, sizeof(text), "*3\r\n$4\r\nAUTH\r\n$%zu\r\n%s\r\n$%zu\r\n%s\r\n", strlen(user),
             user, strlen(password), password);
    CHECK(byte_queue_append(&lane->stream->out, bytes_of_text(text)));
    load->transport->ops->send(load->transport, lane->stream);
    lane->awaits_auth = true;
}

static void on_opened(struct stream_handler *handler, struct stream *stream)
{
    struct load *load = load_of(handler);
    struct lane *lane = stream->owner;
    if (lane == NULL) {
        load->transport->ops->abort(load->transport, stream);
        return;
    }
    stream->out.pool = &load->pool;
    if (load->plan->password[0] != '\0')
        send_auth(load, lane);
    else
        load->ready_count++;
}

static void on_received(struct stream_handler *handler, struct stream *stream, struct bytes bytes)
{
    load_take_replies(load_of(handler), stream->owner, bytes);
}

static void on_ended(struct stream_handler *handler, struct stream *stream)
{
    (void)stream;
    load_fail(load_of(handler), "the server closed a connection");
}

static void on_failed(struct stream_handler *handler, struct stream *stream, int error)
{
    struct lane *lane = stream->owner;
    lane->stream = NULL;
    load_fail(load_of(handler), "%s", strerror(error));
}

void stream_lanes_init(struct load *load)
{
    load->handler.opened = on_opened;
    load->handler.received = on_received;
    load->handler.ended = on_ended;
    load->handler.failed = on_failed;
}

void stream_lanes_connect(struct load *load)
{
    uint32_t end = MIN(load->ready_count + CONNECT_WINDOW, load->lane_count);
    while (load->started_count < end && !load->has_failed) {
        struct lane *lane = &load->lanes[load->started_count++];
        lane->stream = load->transport->ops->connect(load->transport, &load->plan->server, lane);
        if (lane->stream == NULL)
            load_fail(load, "cannot start connection %u: %s", load->started_count, strerror(errno));
    }
}

void stream_lanes_close(struct load *load)
{
    for (uint32_t i = 0; i < load->lane_count; i++) {
        if (load->lanes[i].stream != NULL)
            load->transport->ops->abort(load->transport, load->lanes[i].stream);
    }
}

bool stream_lane_send(struct load *load, struct lane *lane, const struct request *request)
{
    const struct pattern *pattern = request->pattern;
    struct byte_queue *out = &lane->stream->out;
    struct chunk *tail = out->tail ? out->tail : byte_queue_grow(out, pattern->length);
    if (tail != NULL && pattern->length <= tail->capacity - tail->end) {
        workload_write(load->workload, request, tail->data + tail->end);
        tail->end += pattern->length;
        out->length += pattern->length;
    } else {
        workload_write(load->workload, request, load->scratch);
        if (!byte_queue_append(out, (struct bytes){load->scratch, pattern->length}))
            return false;
    }
    load->transport->ops->send(load->transport, lane->stream);
    return true;
}
