#include "tests/bench/presets.h"

#include <stdarg.h>
#include <sys/param.h>

#define PAGE_LENGTH 50

struct draft {
    struct preset_options *options;
    const struct preset *preset;
    int length;
    struct source_list commands;
    struct source_list loads;
};

struct preset {
    const char *name;
    const char *help;
    void (*write)(struct draft *draft);
    uint64_t keys;
    uint64_t length;
    int read_percent;
    int key_size;
    int value_size; // 0 for --value-size
    double zipf;
};

PRINTF_LIKE(3)
static void add(struct draft *draft, struct source_list *list, const char *format, ...)
{
    CHECK(draft->options->text_count < COUNT_OF(draft->options->texts));
    char *text = draft->options->texts[draft->options->text_count++];
    va_list arguments;
    va_start(arguments, format);
    CHECK(vsnprintf(text, PRESET_MAX_TEXT, format, arguments) < PRESET_MAX_TEXT);
    va_end(arguments);
    list->sources[list->count++] = text;
}

static const char *timeline_element(const struct draft *draft)
{
    return draft->options->records ? "<record>" : "<id>";
}

static void write_timeline_load(struct draft *draft)
{
    add(draft, &draft->loads, "DEL timeline:<key>");
    add(draft, &draft->loads, "%s timeline:<key> <each> %s <end>",
        draft->options->push_right ? "RPUSH" : "LPUSH", timeline_element(draft));
}

static void write_timeline(struct draft *draft)
{
    bool right = draft->options->push_right;
    int reads = draft->preset->read_percent;
    int length = draft->length;
    write_timeline_load(draft);
    if (reads < 100)
        add(draft, &draft->commands,
            "%d%% %s timeline:<key> %s => :%d..; LTRIM timeline:<key> %d %d => +", 100 - reads,
            right ? "RPUSHX" : "LPUSHX", timeline_element(draft), length + 1, right ? -length : 0,
            right ? -1 : length - 1);
    int page = MIN(length, PAGE_LENGTH);
    if (reads > 0)
        add(draft, &draft->commands, "%d%% LRANGE timeline:<key> %d %d => *%d", reads,
            right ? -page : 0, right ? -1 : page - 1, page);
}

static void write_lfanout(struct draft *draft)
{
    int fanout = (int)draft->options->fanout;
    write_timeline_load(draft);
    add(draft, &draft->commands, "LFANOUT %s %d %s <repeat:%d> timeline:<other> <end> => :%d",
        draft->options->push_right ? "RIGHT" : "LEFT", draft->length, timeline_element(draft),
        fanout, fanout);
}

static void write_btree(struct draft *draft)
{
    add(draft, &draft->loads, "BADD series:<key> <each> <time> <sample> <end>");
    add(draft, &draft->commands, "50%% BADD series:<key> <now> <sample> => :0..1");
    add(draft, &draft->commands, "25%% BGET series:<key> <time> => $8");
    add(draft, &draft->commands, "25%% BRANGE series:<key> %d START <time> => *2..%d", PAGE_LENGTH,
        2 * PAGE_LENGTH);
}

// A value starts with its key's number, so that a reply for the wrong key is caught.
static void write_strings(struct draft *draft)
{
    const struct preset *preset = draft->preset;
    int size = preset->value_size ? preset->value_size : (int)draft->options->value_size;
    int padding = preset->key_size - NUMBER_WIDTH - (int)strlen("s:");
    char set[PRESET_MAX_TEXT / 2];
    snprintf(set, sizeof(set), "SET s<value:%d>:<key> <key><value:%d> => +", padding,
             size - NUMBER_WIDTH);
    add(draft, &draft->loads, "%s", set);
    if (preset->read_percent > 0)
        add(draft, &draft->commands, "%d%% GET s<value:%d>:<key> => $%d<key>", preset->read_percent,
            padding, size);
    if (preset->read_percent < 100)
        add(draft, &draft->commands, "%d%% %s", 100 - preset->read_percent, set);
}

#define TIMELINES .keys = 50000, .length = 800
#define STRINGS .write = write_strings, .keys = 1000000, .length = 1

static const struct preset presets[] = {
    {"timeline", "90% deliveries (LPUSHX and LTRIM), 10% reads (LRANGE of 50)", write_timeline,
     TIMELINES, .read_percent = 10},
    {"deliver", "deliveries only", write_timeline, TIMELINES},
    {"read", "timeline reads only", write_timeline, TIMELINES, .read_percent = 100},
    {"lfanout", "deliveries by LFANOUT", write_lfanout, TIMELINES},
    {"btree", "time series: 50% BADD, 25% BGET, 25% BRANGE of 50", write_btree, .keys = 200,
     .length = 10000},
    {"get", "GET, with 16-byte keys", STRINGS, .key_size = 16, .read_percent = 100},
    {"set", "SET, with 16-byte keys", STRINGS, .key_size = 16},
    // Sizes, mixes and skews are from twitter/cache-trace, stat/2020Mar.md.
    {"cluster52", "Twitter's cluster 52: 20 + 273 bytes, 91% GET, Zipf 1.21", STRINGS,
     .key_size = 20, .value_size = 273, .read_percent = 91, .zipf = 1.21},
    {"cluster18", "Twitter's cluster 18: 18 + 37 bytes, 96% GET, Zipf 2.10", STRINGS,
     .key_size = 18, .value_size = 37, .read_percent = 96, .zipf = 2.10},
    {"cluster12", "Twitter's cluster 12: 44 + 1,030 bytes, 80% SET, Zipf 0.30", STRINGS,
     .key_size = 44, .value_size = 1030, .read_percent = 20, .zipf = 0.30},
};

bool preset_apply(struct preset_options *options, struct workload_spec *spec,
                  struct failure *failure)
{
    const struct preset *preset = presets;
    while (options->name != NULL && strcasecmp(preset->name, options->name) != 0) {
        if (++preset == presets + COUNT_OF(presets))
            return fail_with(failure, "there is no workload \"%s\"; --help lists them",
                             options->name);
    }
    spec->keys = spec->keys ? spec->keys : preset->keys;
    spec->length = spec->length ? spec->length : preset->length;
    spec->zipf = spec->zipf >= 0 ? spec->zipf : preset->zipf;
    if (options->name == NULL && spec->commands.count + spec->loads.count > 0)
        return true;

    struct draft draft = {.options = options, .preset = preset, .length = (int)spec->length};
    preset->write(&draft);
    if (spec->commands.count == 0)
        spec->commands = draft.commands;
    if (spec->loads.count == 0)
        spec->loads = draft.loads;
    return true;
}

void presets_describe(FILE *out)
{
    for (size_t i = 0; i < COUNT_OF(presets); i++)
        fprintf(out, "  %-11s %s\n", presets[i].name, presets[i].help);
}
