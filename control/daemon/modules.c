#include <stdarg.h>

#include "control/daemon/control.h"

static const struct control_module *const modules[] = {
#define MODULE_ROW(name) &(name),
    CONTROL_MODULES(MODULE_ROW)
#undef MODULE_ROW
};

static void stop_first(struct control *control, size_t count)
{
    while (count-- > 0) {
        if (modules[count]->stop != NULL)
            modules[count]->stop(control);
    }
}

bool modules_start(struct control *control, struct failure *failure)
{
    for (size_t i = 0; i < COUNT_OF(modules); i++) {
        if (modules[i]->start != NULL && !modules[i]->start(control, failure)) {
            stop_first(control, i);
            return false;
        }
    }
    return true;
}

void modules_stop(struct control *control)
{
    stop_first(control, COUNT_OF(modules));
}

void modules_tell(struct control *control, bool is_connected)
{
    for (size_t i = 0; i < COUNT_OF(modules); i++) {
        void (*hook)(struct control *) = is_connected ? modules[i]->connected : modules[i]->gone;
        if (hook != NULL)
            hook(control);
    }
}

void control_log(const char *format, ...)
{
    struct failure line;
    va_list arguments;
    va_start(arguments, format);
    failure_format(&line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "shrike-control: %s\n", line.text);
}
