#include "commands/command.h"

#include "base/decimal.h"

struct key_layout command_keys(const struct command *command, const struct bytes *argv, size_t argc)
{
    struct key_spec spec = command->keys;
    struct key_layout layout = {.spec = spec};
    if (spec.first > 0) {
        size_t last = spec.last < 0 ? argc + spec.last : (size_t)spec.last;
        layout.fixed_count = (last - spec.first) / spec.step + 1;
    }
    layout.count = layout.fixed_count;
    int64_t counted;
    if (spec.count_at > 0 && decimal_parse(argv[spec.count_at], &counted) &&
        (uint64_t)counted < argc - spec.count_at)
        layout.count += counted;
    return layout;
}
