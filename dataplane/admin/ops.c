#include "admin/ops.h"

#include <stdlib.h>

static const struct {
    const char *name;
    bool (*run)(struct admin_call *call);
} ops[] = {
#define OP_ROW(op, function) {op, function},
    ADMIN_OPS(OP_ROW)
#undef OP_ROW
};

void *admin_attach(struct admin_call *call, size_t size)
{
    CHECK(call->attachment == NULL);
    if (size <= call->attachment_room)
        call->attachment = calloc(1, size + 1);
    if (call->attachment == NULL)
        fail_with(&call->failure, "a reply of %zu bytes does not fit; raise --memory", size);
    else
        call->attachment_size = size;
    return call->attachment;
}

bool admin_dispatch(struct admin_call *call)
{
    const char *name = message_text(&call->request, "op");
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        if (strcmp(name, ops[i].name) == 0)
            return ops[i].run(call);
    }
    return fail_with(&call->failure, "shrike " SHRIKE_VERSION " has no request '%.64s'", name);
}
