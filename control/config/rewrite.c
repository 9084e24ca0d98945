#include "control/config/rewrite.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "api/config_text.h"
#include "base/clock.h"

#define LOCK_PATIENCE_NS (3 * NS_PER_SECOND)
#define LOCK_RETRY_US 2000
#define ACCESS_LIST "system.posix_acl_access"

struct held_file {
    char path[PATH_MAX]; // with no links in it
    int fd;
    struct stat status;
};

static bool is_unchanged(const struct held_file *file)
{
    struct stat now;
    return stat(file->path, &now) == 0 && now.st_ino == file->status.st_ino &&
           now.st_size == file->status.st_size &&
           memcmp(&now.st_ctim, &file->status.st_ctim, sizeof(now.st_ctim)) == 0;
}

static bool file_hold(struct held_file *file, const char *path, struct failure *failure)
{
    if (stat(path, &file->status) == 0 && !S_ISREG(file->status.st_mode))
        return fail_with(failure, "cannot change %s, which is not a regular file", path);
    for (uint64_t start = clock_monotonic_ns(); clock_monotonic_ns() - start < LOCK_PATIENCE_NS;) {
        if (realpath(path, file->path) == NULL ||
            (file->fd = open(file->path, O_RDWR | O_CLOEXEC)) < 0)
            return fail_with(failure, "cannot change %s: %s", path, strerror(errno));
        // The lock's last holder may have put a new file in this one's place.
        if (flock(file->fd, LOCK_EX | LOCK_NB) == 0 && fstat(file->fd, &file->status) == 0 &&
            is_unchanged(file))
            return true;
        close(file->fd);
        usleep(LOCK_RETRY_US);
    }
    return fail_with(failure, "another program keeps %s locked; try again", path);
}

static bool access_copy(const struct held_file *file, int to)
{
    char list[4096];
    ssize_t size = fgetxattr(file->fd, ACCESS_LIST, list, sizeof(list));
    if (size < 0)
        fremovexattr(to, ACCESS_LIST); // the folder's default
    return fchown(to, file->status.st_uid, file->status.st_gid) == 0 &&
           (size < 0 || fsetxattr(to, ACCESS_LIST, list, (size_t)size, 0) == 0) &&
           fchmod(to, file->status.st_mode & ALLPERMS) == 0;
}

static bool write_durably(int fd, struct bytes text)
{
    while (text.length > 0) {
        ssize_t written = write(fd, text.data, text.length);
        if (written < 0)
            return false;
        text = bytes_after(text, (size_t)written);
    }
    return fsync(fd) == 0;
}

static bool file_replace(const struct held_file *file, struct bytes text, struct failure *failure)
{
    if (text.length >= CONFIG_MAX_SIZE)
        return fail_with(failure, "%s would be over %zumb", file->path, CONFIG_MAX_SIZE >> 20);
    char draft[PATH_MAX + sizeof(".XXXXXX")];
    snprintf(draft, sizeof(draft), "%s.XXXXXX", file->path);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return fail_with(failure, "cannot write in the folder of %s: %s", file->path,
                         strerror(errno));
    bool is_replaced =
        (access_copy(file, fd) ||
         fail_with(failure, "cannot keep the owner of %s: %s", file->path, strerror(errno))) &&
        (write_durably(fd, text) ||
         fail_with(failure, "cannot write %s: %s", file->path, strerror(errno))) &&
        (is_unchanged(file) ||
         fail_with(failure, "another program has just saved %s; try again", file->path)) &&
        (rename(draft, file->path) == 0 ||
         fail_with(failure, "cannot replace %s: %s", file->path, strerror(errno)));
    close(fd);
    if (!is_replaced) {
        unlink(draft);
    } else if ((fd = open(dirname(draft), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) >= 0) {
        fsync(fd);
        close(fd);
    }
    return is_replaced;
}

bool config_file_rewrite(const char *path, bool adds_secret, config_editor *edit, void *context,
                         struct failure *failure)
{
    struct held_file file = {.fd = -1};
    if (!file_hold(&file, path, failure))
        return false;
    if (adds_secret)
        file.status.st_mode &= ~(mode_t)S_IRWXO;
    struct bytes text = {0};
    bool is_done = text_file_read(file.path, CONFIG_MAX_SIZE, &text, failure) &&
                   edit(context, &text, failure) && file_replace(&file, text, failure);
    free((char *)text.data);
    close(file.fd);
    return is_done;
}
