// Fields of a JSON object. One that is missing, or of another type, reads as "" or 0.
#pragma once

#include <jansson.h>

static inline const char *field_text(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name)) ?: "";
}

static inline json_int_t field_integer(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

static inline double field_number(const json_t *object, const char *name)
{
    return json_number_value(json_object_get(object, name));
}
