#include <fnmatch.h>
#include <stdlib.h>

#include "api/configuration.h"
#include "control/common/allocate.h"
#include "control/ctl/commands.h"

// Values are safe text already.
static void print_settings(json_t *reply)
{
    const char *name;
    json_t *entry;
    json_object_foreach(json_object_get(reply, "settings"), name, entry)
    {
        const char *source = field_text(entry, "source");
        int width = printf("%s = %s", name, field_text(entry, "value"));
        printf("%*s  # %s", width < 44 ? 44 - width : 0, "", source[0] ? source : "running");
        if (json_object_get(entry, "effect") != NULL)
            printf("; '%s' %s", field_text(entry, "saved"), field_text(entry, "note"));
        putchar('\n');
    }
}

static void print_effects(json_t *reply)
{
    const char *name;
    json_t *entry;
    json_object_foreach(json_object_get(reply, "settings"), name, entry)
    {
        printf("%s = %s: %s\n", name, field_text(entry, "saved"), field_text(entry, "note"));
    }
}

static void print_summary(const char *outcome, const char *removal, json_t *reply)
{
    print_effects(reply);
    size_t i;
    json_t *name;
    json_array_foreach(json_object_get(reply, "removed_tenants"), i, name)
    {
        printf("%s tenant %s, and its keys\n", removal, json_string_value(name));
    }
    const char *file = field_text(reply, "file");
    json_int_t tenants = field_integer(reply, "tenants");
    printf("%s %s", file[0] ? file : "The command line", outcome);
    if (tenants > 0)
        printf(", with %lld tenant%s", tenants, tenants == 1 ? "" : "s");
    puts(".");
}

static void print_checked(json_t *reply)
{
    print_summary("is valid", "A reload would remove", reply);
}

static void print_reloaded(json_t *reply)
{
    print_summary("is reloaded", "Removed", reply);
}

static void print_saved(json_t *reply)
{
    print_effects(reply);
    printf("Saved in %s.\n", field_text(reply, "file"));
    ctl_print_deferral(reply);
}

static enum ctl_exit check_file(struct ctl *ctl, char *path)
{
    struct configuration *configuration = control_allocate(sizeof(*configuration));
    char flag[] = "--config";
    struct configuration_source source = {.argv = (char *[]){flag, flag, path, NULL}};
    struct failure failure;
    bool is_valid = configuration_load(configuration, &source, &failure);
    unsigned tenants = configuration->tenants.count;
    free(configuration);
    if (!is_valid)
        return ctl_fail(ctl, CTL_FAILED, "%s", failure.text);
    json_t *reply =
        json_pack("{s:o, s:i}", "file", json_safe_text(bytes_of_text(path)), "tenants", tenants);
    (ctl->json ? ctl_print_json : print_checked)(reply);
    json_decref(reply);
    return CTL_OK;
}

static bool settings_pick(json_t *picked, json_t *all, const char *word, struct failure *failure)
{
    if (strpbrk(word, "*?[") == NULL) {
        const struct setting *setting = setting_find(bytes_of_text(word));
        if (setting == NULL && (setting = setting_find_in_file(word, failure)) == NULL)
            return false;
        word = setting_name(setting_at(setting_index(setting)));
    }
    bool is_found = false;
    const char *name;
    json_t *entry;
    json_object_foreach(all, name, entry)
    {
        if (fnmatch(word, name, FNM_CASEFOLD) == 0)
            is_found = json_object_set(picked, name, entry) == 0;
    }
    return is_found || fail_with(failure, "the node has no setting '%s'", word);
}

static enum ctl_exit get(struct ctl *ctl, char **names)
{
    enum ctl_exit code = ctl_ask(ctl, json_pack("{s:s}", "op", "config.get"));
    if (code != CTL_OK)
        return code;
    json_t *reply = ctl->reply.body;
    if (*names != NULL) {
        json_t *picked = json_object();
        struct failure failure;
        while (*names &&
               settings_pick(picked, json_object_get(reply, "settings"), *names, &failure))
            names++;
        json_object_set_new(reply, "settings", picked);
        if (*names != NULL)
            return ctl_fail(ctl, CTL_FAILED, "%s", failure.text);
    }
    (ctl->json ? ctl_print_json : print_settings)(reply);
    if (json_object_get(reply, "file_error") != NULL)
        fprintf(stderr, "shrikectl: the file is wrong: %s\n", field_text(reply, "file_error"));
    return CTL_OK;
}

// Reads NAME VALUE, NAME=VALUE or NAME = VALUE; or with no values, names alone.
static bool changes_read(json_t *changes, char **words, bool has_values, struct failure *failure)
{
    do {
        if (*words == NULL)
            return fail_with(failure, "name a setting");
        char *name = *words++;
        name += strspn(name, "-");
        char *value = has_values ? strchr(name, '=') : NULL;
        if (value != NULL) {
            *value++ = '\0';
        } else if (has_values) {
            words += *words != NULL && strcmp(*words, "=") == 0;
            if ((value = *words++) == NULL)
                return fail_with(failure, "%s needs a value", name);
        }
        if (json_object_get(changes, name) != NULL)
            return fail_with(failure, "%s is named twice", name);
        if (json_object_set_new(changes, name, has_values ? json_string(value) : json_null()) != 0)
            return fail_with(failure, "an argument is not UTF-8 text");
    } while (*words != NULL);
    return true;
}

static enum ctl_exit set(struct ctl *ctl, char **words, bool has_values)
{
    json_t *changes = json_object();
    struct failure failure;
    if (changes_read(changes, words, has_values, &failure))
        return ctl_show(ctl, json_pack("{s:s, s:o}", "op", "config.set", "settings", changes),
                        print_saved);
    json_decref(changes);
    return ctl_fail(ctl, CTL_USAGE, "%s", failure.text);
}

static enum ctl_exit run_config(struct ctl *ctl, int argc, char **argv)
{
    const char *action = argc > 1 ? argv[1] : "";
    if (strcmp(action, "get") == 0)
        return get(ctl, argv + 2);
    if (strcmp(action, "set") == 0 || strcmp(action, "unset") == 0)
        return set(ctl, argv + 2, action[0] == 's');
    bool is_check = strcmp(action, "check") == 0;
    if (is_check && (argc == 3 || (argc == 4 && strcmp(argv[2], "--config") == 0)))
        return check_file(ctl, argv[argc - 1]);
    if (!is_check && strcmp(action, "reload") != 0)
        return ctl_fail(ctl, CTL_USAGE, "config takes get, set, unset, check or reload");
    if (argc > 2)
        return ctl_fail(ctl, CTL_USAGE, "unexpected '%s'", argv[argc - 1]);
    return ctl_show(ctl, json_pack("{s:s}", "op", is_check ? "config.check" : "config.reload"),
                    is_check ? print_checked : print_reloaded);
}

const struct ctl_command config_command = {
    "config", "Shows, changes, checks and reloads the settings.",
    "Usage:\n"
    "  shrikectl config get [NAME...]       What the node runs with. A name may hold * and ?.\n"
    "  shrikectl config set NAME VALUE...   Saves all of these in the config file, or none, and\n"
    "                                       applies those that need no restart.\n"
    "  shrikectl config unset NAME...       The same, back to the defaults.\n"
    "  shrikectl config check               Checks the node's file, and shows what would change.\n"
    "  shrikectl config check FILE          Checks any file. No node is needed.\n"
    "  shrikectl config reload              Applies the file, tenants included.\n"
    "\n"
    "shrike --help lists the settings.\n",
    run_config};
