#include "control/daemon/exchange.h"

#include <stdarg.h>
#include <stdlib.h>

#include "control/daemon/dataplane.h"
#include "control/daemon/ops.h"

static const struct {
    const char *name;
    void (*run)(struct exchange *exchange);
} ops[] = {
#define OP_ROW(op, function) {op, function},
    CONTROL_OPS(OP_ROW)
#undef OP_ROW
};

struct exchange *exchange_open(struct control *control, json_t *body, struct bytes attachment,
                               reply_handler *handle, void *context)
{
    struct exchange *exchange = control_allocate(sizeof(*exchange));
    char *copy = control_allocate(attachment.length + 1);
    if (attachment.length > 0)
        memcpy(copy, attachment.data, attachment.length);
    *exchange = (struct exchange){
        control, {body, {copy, attachment.length}}, .handle = handle, .context = context};
    return exchange;
}

void exchange_run(struct exchange *exchange)
{
    const char *name = message_text(&exchange->request, "op");
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        if (strcmp(name, ops[i].name) == 0) {
            ops[i].run(exchange);
            return;
        }
    }
    exchange_fail(exchange, "shrike-control " SHRIKE_VERSION " has no request '%.64s'", name);
}

void exchange_relay(void *exchange, const struct message *reply)
{
    struct exchange *ended = exchange;
    if (ended->handle != NULL)
        ended->handle(ended->context, reply);
    json_decref(ended->request.body);
    free((char *)ended->request.attachment.data);
    free(ended);
}

void exchange_reply(struct exchange *exchange, json_t *body)
{
    exchange_relay(exchange, &(struct message){.body = body});
    json_decref(body);
}

void exchange_fail(struct exchange *exchange, const char *format, ...)
{
    struct failure failure;
    va_list arguments;
    va_start(arguments, format);
    failure_format(&failure, format, arguments);
    va_end(arguments);
    exchange_reply(exchange, message_failure(failure.text));
}

void exchange_forward(struct exchange *exchange)
{
    dataplane_ask(exchange->control, json_incref(exchange->request.body),
                  exchange->request.attachment, exchange_relay, exchange);
}
