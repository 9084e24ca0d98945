#include "control/host/appliance_config.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/config_text.h"
#include "control/config/change.h"

#define CONFIG_FOLDER "/etc/shrike"
#define APPLIANCE_CONFIG CONFIG_FOLDER "/shrike.conf"
#define PASSWORD_FILE CONFIG_FOLDER "/password"
#define NODE_ARGV ((char *[]){(char[]){"shrike"}, (char[]){"--config=" APPLIANCE_CONFIG}, NULL})

// The service's user owns the folder, and could leave a link there for root to follow.
static void act_as_service(bool is_service)
{
    struct stat folder = {.st_uid = geteuid(), .st_gid = getegid()};
    if (is_service)
        stat(CONFIG_FOLDER, &folder);
    setfsgid(folder.st_gid);
    setfsuid(folder.st_uid);
}

static bool note_line(void *saved, const struct config_line *line, UNUSED struct failure *failure)
{
    const struct setting *setting = line->kind == CONFIG_PAIR && line->tenant == NULL
                                        ? setting_find_in_file(line->name, &(struct failure){0})
                                        : NULL;
    if (setting != NULL)
        json_object_set_new(saved, setting_name(setting), json_string_nocheck(line->value));
    return true;
}

static bool read_file(struct configuration *file, json_t *saved, struct failure *failure)
{
    struct bytes text;
    act_as_service(true);
    bool is_read = text_file_read(APPLIANCE_CONFIG, CONFIG_MAX_SIZE, &text, failure);
    act_as_service(false);
    if (!is_read)
        return false;
    is_read = configuration_parse(file, APPLIANCE_CONFIG, text, failure) &&
              config_text_scan(text, APPLIANCE_CONFIG, note_line, saved, failure);
    free((char *)text.data);
    return is_read;
}

bool appliance_config_load(struct configuration *configuration, struct failure *failure)
{
    struct configuration_source source = {.argv = NODE_ARGV};
    return configuration_load(configuration, &source, failure);
}

json_t *appliance_config_prepare(json_t *settings, struct failure *failure)
{
    struct configuration file;
    json_t *saved = json_object();
    json_t *before = read_file(&file, saved, failure) ? json_object() : NULL;
    if (before != NULL) {
        if (file.settings.password_file[0] == '\0' && !file.settings.no_auth &&
            file.tenants.count == 0)
            json_object_set_new(settings, "password-file", json_string(PASSWORD_FILE));
        const char *name;
        json_t *value;
        json_object_foreach(settings, name, value)
            json_object_set(before, name, json_object_get(saved, name) ?: json_null());
    }
    json_decref(saved);
    return before;
}

// One that is there is kept, since clients may know it.
static bool make_password(struct failure *failure)
{
    unsigned char secret[16];
    char text[2 * sizeof(secret) + 1];
    CHECK(sodium_init() >= 0);
    randombytes_buf(secret, sizeof(secret));
    sodium_bin2hex(text, sizeof(text), secret, sizeof(secret));
    int file = open(PASSWORD_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0 && errno == EEXIST)
        return true;
    bool is_written = file >= 0 && dprintf(file, "%s\n", text) > 0 && fsync(file) == 0;
    if (!is_written)
        fail_with(failure, "cannot write " PASSWORD_FILE ": %s", strerror(errno));
    if (file >= 0)
        close(file);
    return is_written;
}

bool appliance_config_save(json_t *settings, struct steps *steps)
{
    const char *name;
    json_t *value;
    json_object_foreach(settings, name, value)
    {
        if (json_is_string(value))
            steps_announce(steps, "set %s = %s in " APPLIANCE_CONFIG, name,
                           json_string_value(value));
        else
            steps_announce(steps, "unset %s in " APPLIANCE_CONFIG, name);
    }
    if (steps->is_dry)
        return true;
    const char *password_file = json_string_value(json_object_get(settings, "password-file"));
    struct config_change change = {APPLIANCE_CONFIG, NODE_ARGV, settings, .tenant = NULL};
    struct configuration result;
    act_as_service(true);
    bool is_saved = (password_file == NULL || make_password(&steps->failure)) &&
                    config_change_save(&change, &result, &steps->failure);
    act_as_service(false);
    return is_saved;
}

// Settings that need a port may have been added since, and the file could not be saved with them.
bool appliance_config_restore(json_t *before, struct steps *steps)
{
    if (json_is_null(json_object_get(before, "device")))
        json_object_set_new(before, "vlan", json_null());
    if (json_is_string(json_object_get(before, "listen")))
        json_object_update_new(before, json_pack("{s:n, s:n}", "mtu", "udp-allow"));
    return appliance_config_save(before, steps);
}
