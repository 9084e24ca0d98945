#include "control/host/appliance_record.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control/host/sysfs.h"

#define FORMAT 1
#define LAYOUT "{s:i, s:s, s:s, s:s, s:i, s:I, s:I, s:"
#define FIELDS(at, format)                                                                     \
    "format", at(format), "pci", at(record->pci), "model", at(record->model), "kernel_driver", \
        at(record->kernel_driver), "numa_node", at(record->numa_node), "huge_pages",           \
        at(record->huge_pages), "huge_pages_before", at(record->huge_pages_before),            \
        "settings_before", at(record->settings_before)
#define VALUE(field) (field)
#define PLACE(field) &(field)

bool appliance_record_write(const char *path, const struct appliance_record *record,
                            struct failure *failure)
{
    json_t *file = json_pack(LAYOUT "O}", FIELDS(VALUE, FORMAT));
    char copy[PATH_MAX];
    snprintf(copy, sizeof(copy), "%s", path);
    mkdir(dirname(copy), S_IRWXU | S_IRGRP | S_IXGRP | S_IROTH | S_IXOTH);
    bool is_written = json_dump_file(file, path, JSON_INDENT(2)) == 0 ||
                      fail_with(failure, "cannot write %s: %s", path, strerror(errno));
    json_decref(file);
    // Half a record would block both set-up and its undoing.
    if (!is_written)
        unlink(path);
    return is_written;
}

bool appliance_record_read(const char *path, struct appliance_record *record,
                           struct failure *failure)
{
    if (!sysfs_exists("%s", path))
        return fail_with(failure, "no NIC has been set up");
    json_error_t error;
    int format = 0;
    record->file = json_load_file(path, 0, &error);
    bool is_whole = record->file != NULL && json_unpack_ex(record->file, &error, 0, LAYOUT "o}",
                                                           FIELDS(PLACE, format)) == 0;
    if (is_whole && format == FORMAT)
        return true;
    json_decref(record->file);
    return fail_with(failure, "cannot read %s: %s", path,
                     format > FORMAT ? "a later release wrote it"
                     : is_whole      ? "its format is unknown"
                                     : error.text);
}
