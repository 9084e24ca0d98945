#include "control/daemon/dataplane.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "api/json_field.h"
#include "base/clock.h"
#include "control/daemon/timer.h"
#include "control/daemon/wire.h"

#define RETRY_MS 50
#define WATCH_MS 1000
#define PATIENCE_NS (10 * NS_PER_SECOND)
#define NOT_RUNNING "the dataplane is not running"
#define NOT_ANSWERING "the dataplane does not answer"

struct question {
    STAILQ_ENTRY(question) queue;
    reply_handler *handle; // NULL once it has been called
    void *context;
    uint64_t asked_ns;
};

struct dataplane {
    struct control *control;
    struct timer *timer;        // connects, or looks for late replies
    struct bufferevent *stream; // NULL between connections
    struct message_reader reader;
    STAILQ_HEAD(, question) questions;
    struct message hello; // owns its attachment
    json_int_t known_pid; // of the dataplane that the modules know of, or 0
};

static void answer_with_error(reply_handler *handle, void *context, const char *text)
{
    struct message reply = {.body = message_failure(text)};
    if (handle != NULL)
        handle(context, &reply);
    json_decref(reply.body);
}

static bool is_late(const struct question *question)
{
    return question != NULL && clock_monotonic_ns() - question->asked_ns > PATIENCE_NS;
}

static struct question take_question(struct dataplane *dataplane)
{
    struct question *first = STAILQ_FIRST(&dataplane->questions);
    struct question taken = *first;
    STAILQ_REMOVE_HEAD(&dataplane->questions, queue);
    free(first);
    return taken;
}

static void disconnect(struct dataplane *dataplane)
{
    if (dataplane->stream != NULL)
        bufferevent_free(dataplane->stream);
    dataplane->stream = NULL;
    message_reader_reset(&dataplane->reader);
    json_decref(dataplane->hello.body);
    free((char *)dataplane->hello.attachment.data);
    dataplane->hello = (struct message){0};
    while (!STAILQ_EMPTY(&dataplane->questions)) {
        struct question question = take_question(dataplane);
        answer_with_error(question.handle, question.context, NOT_RUNNING);
    }
}

static void try_to_connect(struct dataplane *dataplane);

static void tell_gone(struct dataplane *dataplane)
{
    if (dataplane->known_pid != 0)
        modules_tell(dataplane->control, false);
    dataplane->known_pid = 0;
}

// A live dataplane may close a connection to make room. It is gone only if it takes no other.
static void on_closed(UNUSED struct bufferevent *stream, UNUSED short what, void *context)
{
    struct dataplane *dataplane = context;
    bool was_connected = dataplane->hello.body != NULL;
    disconnect(dataplane);
    timer_every(dataplane->timer, RETRY_MS);
    if (was_connected)
        try_to_connect(dataplane);
    if (dataplane->stream == NULL)
        tell_gone(dataplane);
}

static void greet(struct dataplane *dataplane, const struct message *hello)
{
    json_int_t pid = field_integer(hello->body, "pid");
    if (pid != dataplane->known_pid)
        tell_gone(dataplane);
    dataplane->known_pid = pid;
    char *attachment = control_allocate(hello->attachment.length + 1);
    memcpy(attachment, hello->attachment.data, hello->attachment.length);
    dataplane->hello =
        (struct message){json_incref(hello->body), {attachment, hello->attachment.length}};
    dataplane->control->listener.is_default =
        json_is_true(json_object_get(hello->body, "default_folder"));
    modules_tell(dataplane->control, true);
}

static void on_input(struct bufferevent *stream, void *context)
{
    struct dataplane *dataplane = context;
    struct message reply;
    struct failure failure;
    enum message_progress progress;
    while ((progress = wire_read(stream, &dataplane->reader, &reply, &failure)) == MESSAGE_WHOLE) {
        if (dataplane->hello.body == NULL) {
            greet(dataplane, &reply);
        } else if (!STAILQ_EMPTY(&dataplane->questions)) {
            struct question question = take_question(dataplane);
            if (question.handle != NULL)
                question.handle(question.context, &reply);
        }
        json_decref(reply.body);
        message_reader_reset(&dataplane->reader);
    }
    if (progress == MESSAGE_INVALID) {
        control_log("the dataplane's reply: %s", failure.text);
        on_closed(stream, BEV_EVENT_ERROR, dataplane);
    }
}

static void try_to_connect(struct dataplane *dataplane)
{
    struct control *control = dataplane->control;
    int socket = runtime_connect(control->listener.folder, RUNTIME_DATAPLANE, 0);
    if (socket < 0)
        return;
    dataplane->stream = bufferevent_socket_new(control->events, socket, BEV_OPT_CLOSE_ON_FREE);
    CHECK(dataplane->stream != NULL);
    bufferevent_setcb(dataplane->stream, on_input, NULL, on_closed, dataplane);
    bufferevent_enable(dataplane->stream, EV_READ);
    struct message hello = {.body = json_pack("{s:s}", "op", "hello")};
    CHECK(wire_write(dataplane->stream, &hello, &(struct failure){{0}}));
    json_decref(hello.body);
    timer_every(dataplane->timer, WATCH_MS);
}

static void on_timer(void *context)
{
    struct dataplane *dataplane = context;
    if (dataplane->stream == NULL)
        try_to_connect(dataplane);
    // Late questions stay in the queue, for their replies may yet come.
    for (struct question *question = STAILQ_FIRST(&dataplane->questions); is_late(question);
         question = STAILQ_NEXT(question, queue)) {
        reply_handler *handle = question->handle;
        question->handle = NULL;
        answer_with_error(handle, question->context, NOT_ANSWERING);
    }
}

void dataplane_start(struct control *control)
{
    struct dataplane *dataplane = control->dataplane = control_allocate(sizeof(*dataplane));
    dataplane->control = control;
    dataplane->timer = timer_new(control, on_timer, dataplane);
    STAILQ_INIT(&dataplane->questions);
    timer_every(dataplane->timer, RETRY_MS);
    try_to_connect(dataplane);
}

void dataplane_stop(struct control *control)
{
    timer_cancel(control->dataplane->timer);
    disconnect(control->dataplane);
}

void dataplane_free(struct control *control)
{
    dataplane_stop(control);
    timer_free(control->dataplane->timer);
    free(control->dataplane);
}

const struct message *dataplane_hello(const struct control *control)
{
    return control->dataplane->hello.body != NULL ? &control->dataplane->hello : NULL;
}

void dataplane_ask(struct control *control, json_t *body, struct bytes attachment,
                   reply_handler *handle, void *context)
{
    struct dataplane *dataplane = control->dataplane;
    struct failure failure;
    if (dataplane->stream == NULL) {
        answer_with_error(handle, context, NOT_RUNNING);
    } else if (is_late(STAILQ_FIRST(&dataplane->questions))) {
        answer_with_error(handle, context, NOT_ANSWERING);
    } else if (!wire_write(dataplane->stream, &(struct message){body, attachment}, &failure)) {
        answer_with_error(handle, context, failure.text);
    } else {
        struct question *question = control_allocate(sizeof(*question));
        *question = (struct question){{0}, handle, context, clock_monotonic_ns()};
        STAILQ_INSERT_TAIL(&dataplane->questions, question, queue);
    }
    json_decref(body);
}
