#include "admin/admin.h"

#include "drivers/driver.h"

bool admin_open(struct admin *admin, struct failure *failure)
{
    CHECK(sched_getaffinity(0, sizeof(admin->cpus), &admin->cpus) == 0);
    const char *folder = admin->settings->runtime_dir;
    if (folder[0] == '\0')
        return true;
    admin->is_listening = runtime_listen(&admin->listener, folder, RUNTIME_DATAPLANE, failure);
    return admin->is_listening;
}

static void leave_polling_cores(const struct admin *admin)
{
    cpu_set_t others = admin->cpus;
    for (unsigned i = 0; i < admin->settings->cores.count; i++)
        CPU_CLR(admin->settings->cores.cpus[i], &others);
    sched_setaffinity(0, sizeof(others), CPU_COUNT(&others) > 0 ? &others : &admin->cpus);
}

void admin_start(struct admin *admin)
{
    leave_polling_cores(admin);
    if (admin->is_listening)
        return;
    char name[ENDPOINT_MAX_TEXT];
    endpoint_format(&admin->driver->endpoint, name);
    struct failure failure;
    admin->is_listening = runtime_listen_by_default(&admin->listener, name, &failure);
    if (!admin->is_listening)
        fprintf(stderr, "shrike: serving without shrikectl, until --runtime-dir is set: %s\n",
                failure.text);
}

void admin_close(struct admin *admin)
{
    if (admin->is_listening)
        runtime_close(&admin->listener);
    admin->is_listening = false;
}
