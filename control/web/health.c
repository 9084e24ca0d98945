#include "control/web/health.h"

#include "api/json_field.h"
#include "api/liveness.h"

bool health_check(const json_t *counters, struct failure *failure)
{
    const char *error = json_string_value(json_object_get(counters, "error"));
    if (error != NULL)
        return fail_with(failure, "%s", error);
    const json_t *cores = json_object_get(counters, "cores");
    for (size_t core = 0; core < json_array_size(cores); core++) {
        json_int_t silent_ms = field_integer(json_array_get(cores, core), "silent_ms");
        if (core_is_stuck(silent_ms))
            return fail_with(failure, "core %zu has been stuck for %lld s", core, silent_ms / 1000);
    }
    return true;
}
