#include "drivers/driver.h"

#include <sched.h>
#include <signal.h>

// A process does not inherit the CPUs that isolcpus sets aside, yet may ask for them. Asked for
// all, the kernel gives those that are online and in the control group's set.
static cpu_set_t cpus_within_reach(void)
{
    cpu_set_t inherited;
    CHECK(sched_getaffinity(0, sizeof(inherited), &inherited) == 0);
    cpu_set_t cpus;
    memset(&cpus, UINT8_MAX, sizeof(cpus));
    sched_setaffinity(0, sizeof(cpus), &cpus);
    CHECK(sched_getaffinity(0, sizeof(cpus), &cpus) == 0);
    sched_setaffinity(0, sizeof(inherited), &inherited);
    return cpus;
}

bool driver_check_cores(const struct core_list *cores, struct failure *failure)
{
    cpu_set_t allowed = cpus_within_reach();
    unsigned first = 0;
    while (!CPU_ISSET(first, &allowed))
        first++;
    for (unsigned i = 0; i < cores->count; i++) {
        if (!CPU_ISSET(cores->cpus[i], &allowed))
            return fail_with(failure,
                             "this process cannot run on CPU %u; give --cores some of the %d that "
                             "it may use, such as %u",
                             cores->cpus[i], CPU_COUNT(&allowed), first);
    }
    return true;
}

void driver_pin(unsigned cpu)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    // This fails only if the CPU has just been taken away, and the thread still works unpinned.
    sched_setaffinity(0, sizeof(only), &only);
}

static void *thread_main(void *argument)
{
    struct driver_thread *thread = argument;
    struct driver *driver = thread->driver;
    unsigned core = (unsigned)(thread - driver->threads);

    char name[16];
    snprintf(name, sizeof(name), "shrike-core%u", core % SETTINGS_MAX_CORES);
    pthread_setname_np(pthread_self(), name);
    driver_pin(driver->cores.cpus[core]);
    if (driver->attach != NULL)
        driver->attach(driver, core);
    driver->main(driver->context, core);
    return NULL;
}

void driver_start(struct driver *driver, core_main *main, void *context)
{
    driver->main = main;
    driver->context = context;

    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, DRIVER_STACK_SIZE);
    pthread_attr_setsigmask_np(&attributes, &all);
    for (unsigned core = 0; core < driver->cores.count; core++) {
        struct driver_thread *thread = &driver->threads[core];
        thread->driver = driver;
        CHECK(pthread_create(&thread->id, &attributes, thread_main, thread) == 0);
    }
    pthread_attr_destroy(&attributes);
}

void driver_join(struct driver *driver)
{
    for (unsigned core = 0; core < driver->cores.count; core++)
        CHECK(pthread_join(driver->threads[core].id, NULL) == 0);
}
