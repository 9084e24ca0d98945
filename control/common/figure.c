#include "control/common/figure.h"

static const struct {
    double base;
    const char *suffixes[6];
} scales[] = {
    [FIGURE_COUNT] = {1000, {"", "k", "M", "G", "T"}},
    [FIGURE_BYTES] = {1024, {" B", " KB", " MB", " GB", " TB"}},
    [FIGURE_MICROS] = {1000, {" us", " ms", " s"}},
};

struct figure figure_format(double value, enum figure_unit unit)
{
    struct figure figure;
    if (unit == FIGURE_SHARE) {
        snprintf(figure.text, sizeof(figure.text), "%.1f%%", 100 * value);
        return figure;
    }
    const char *const *suffix = scales[unit].suffixes;
    for (; value >= 999.5 && suffix[1] != NULL; suffix++)
        value /= scales[unit].base;
    snprintf(figure.text, sizeof(figure.text), "%.*g%s", value < 1 ? 2 : 3, value, *suffix);
    return figure;
}

struct figure figure_of(const json_t *object, const char *field, enum figure_unit unit)
{
    const json_t *value = json_object_get(object, field);
    return json_is_number(value) ? figure_format(json_number_value(value), unit)
                                 : (struct figure){"-"};
}

struct figure figure_clock(time_t unix_seconds)
{
    struct figure figure = {"-"};
    struct tm local;
    if (localtime_r(&unix_seconds, &local) != NULL)
        strftime(figure.text, sizeof(figure.text), "%T", &local);
    return figure;
}
