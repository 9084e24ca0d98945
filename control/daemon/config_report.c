#include "control/daemon/config_report.h"

enum effect {
    EFFECT_NONE,
    EFFECT_APPLIED,
    EFFECT_RELOAD,
    EFFECT_RESTART,
    EFFECT_OVERRIDDEN,
};

static const struct {
    const char *name;
    const char *note;
} effects[] = {
    [EFFECT_APPLIED] = {"applied", "in effect now"},
    [EFFECT_RELOAD] = {"needs_reload", "takes effect after shrikectl config reload"},
    [EFFECT_RESTART] = {"needs_restart", "takes effect after a restart"},
    [EFFECT_OVERRIDDEN] = {"overridden", "has no effect while the node's flag overrides it"},
};

static bool is_named(size_t index, json_t *named)
{
    const char *name;
    json_t *value;
    json_object_foreach(named, name, value)
    {
        const struct setting *setting = setting_find_in_file(name, &(struct failure){{0}});
        if (setting != NULL && setting_index(setting) == index)
            return true;
    }
    return false;
}

json_t *config_live_settings(const struct configuration *saved, json_t *named)
{
    json_t *texts = json_object();
    const struct setting *setting;
    for (size_t i = 0; (setting = setting_at(i)) != NULL; i++) {
        if (setting_is_live(setting) &&
            (named == NULL || (is_named(i, named) && !saved->is_flag[i])))
            json_object_set_new(texts, setting_name(setting),
                                setting_to_json(setting, &saved->settings));
    }
    return texts;
}

// The node may have chosen a port or lowered a limit, so this compares with what it was given.
static bool needs_restart(const char *name, json_t *given, json_t *dataplane, json_t *saved_value)
{
    json_t *now = json_object_get(given, name);
    json_t *then = json_object_get(json_object_get(dataplane, "started"), name);
    if (now != NULL && then != NULL)
        return !json_equal(now, then);
    json_t *running = json_object_get(json_object_get(dataplane, "running"), name);
    return (now != NULL || then != NULL) && !json_equal(saved_value, running);
}

// Of the saved value, or of the one in the file if a flag overrides that.
static enum effect effect_of(enum config_report_kind kind, const struct configuration *saved,
                             size_t index, json_t *given, json_t *dataplane)
{
    const struct setting *setting = setting_at(index);
    const char *name = setting_name(setting);
    json_t *value = setting_to_json(setting, &saved->settings);
    json_t *in_file = setting_to_json(setting, &saved->file_settings);
    bool is_overridden =
        saved->is_flag[index] &&
        (kind == REPORT_SET || (saved->lines[index] && !json_equal(value, in_file)));
    bool differs =
        setting_is_live(setting)
            ? !json_equal(value, json_object_get(json_object_get(dataplane, "running"), name))
            : needs_restart(name, given, dataplane, value);
    json_decref(value);
    json_decref(in_file);
    if (is_overridden)
        return EFFECT_OVERRIDDEN;
    if (!differs)
        return kind == REPORT_SET ? EFFECT_APPLIED : EFFECT_NONE;
    if (!setting_is_live(setting))
        return EFFECT_RESTART;
    return kind == REPORT_SET || kind == REPORT_RELOAD ? EFFECT_APPLIED : EFFECT_RELOAD;
}

static json_t *entry_make(const struct configuration *saved, size_t index, json_t *running,
                          enum effect effect)
{
    json_t *entry = json_pack("{s:O?}", "value", running);
    if (saved == NULL)
        return entry;
    const char *source = saved->is_flag[index] ? "flag" : saved->lines[index] ? "file" : "default";
    json_object_set_new(entry, "source", json_string(source));
    if (effect == EFFECT_NONE)
        return entry;
    json_t *value = setting_to_json(
        setting_at(index), effect == EFFECT_OVERRIDDEN ? &saved->file_settings : &saved->settings);
    if (effect == EFFECT_APPLIED && setting_is_live(setting_at(index)))
        json_object_set(entry, "value", value);
    json_object_update_new(entry, json_pack("{s:o, s:s, s:s}", "saved", value, "effect",
                                            effects[effect].name, "note", effects[effect].note));
    return entry;
}

json_t *config_report(enum config_report_kind kind, const struct configuration *saved,
                      json_t *dataplane, json_t *named)
{
    json_t *report = json_object();
    json_t *given = saved != NULL ? configuration_describe(saved) : NULL;
    const struct setting *setting;
    for (size_t i = 0; (setting = setting_at(i)) != NULL; i++) {
        if (kind == REPORT_SET ? !is_named(i, named) : !setting_is_documented(setting))
            continue;
        const char *name = setting_name(setting);
        json_t *running = json_object_get(json_object_get(dataplane, "running"), name);
        enum effect effect = saved ? effect_of(kind, saved, i, given, dataplane) : EFFECT_NONE;
        if (kind == REPORT_GET || effect != EFFECT_NONE)
            json_object_set_new(report, name, entry_make(saved, i, running, effect));
    }
    json_decref(given);
    return report;
}
