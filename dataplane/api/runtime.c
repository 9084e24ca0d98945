#include "api/runtime.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/decimal.h"

#define SYSTEM_BASE "/run/shrike"
#define BASE_SIZE 1024
#define FILE_NAME_SIZE 32
#define MOST_OF_ONE_NAME 1000
#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

// The user at the keyboard, who is not root under sudo.
static uid_t operator_id(void)
{
    const char *text = getenv("SUDO_UID");
    int64_t id;
    return geteuid() == 0 && text != NULL && decimal_parse(bytes_of_text(text), &id) ? (uid_t)id
                                                                                     : geteuid();
}

static bool base_at(unsigned index, char path[BASE_SIZE])
{
    const char *chosen = getenv("SHRIKE_RUNTIME");
    if (chosen != NULL && chosen[0] != '\0') {
        snprintf(path, BASE_SIZE, "%s", chosen);
        return index == 0;
    }
    if (index == 0)
        snprintf(path, BASE_SIZE, SYSTEM_BASE);
    else
        snprintf(path, BASE_SIZE, index == 1 ? "/run/user/%u/shrike" : "/tmp/shrike-%u",
                 operator_id());
    return index < 3;
}

static bool is_trusted(uid_t owner)
{
    return owner == 0 || owner == geteuid() || owner == operator_id();
}

// Checks the folder, and the link to it if there is one.
static bool folder_is_safe(const char *path, int fd)
{
    struct stat link;
    struct stat folder;
    return lstat(path, &link) == 0 && fstat(fd, &folder) == 0 && is_trusted(link.st_uid) &&
           is_trusted(folder.st_uid) && (folder.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

// Anyone may look inside: it is the sockets' own modes that keep others out.
static int folder_make(const char *path, struct failure *failure)
{
    bool is_new = mkdir(path, 0755) == 0;
    int fd = is_new || errno == EEXIST ? open(path, OPEN_FOLDER) : -1;
    if (fd < 0) {
        fail_with(failure, "cannot use the runtime folder %s: %s", path, strerror(errno));
        return -1;
    }
    if (!folder_is_safe(path, fd)) {
        fail_with(failure,
                  "the runtime folder %s is another user's, or others may write to it; use one "
                  "that only you can change",
                  path);
        close(fd);
        return -1;
    }
    if (is_new)
        fchmod(fd, 0755);
    return fd;
}

// A socket's path has room for 107 bytes, so it goes through the folder's descriptor.
static struct sockaddr_un socket_address(int folder_fd, const char *program)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s.sock", folder_fd,
             program);
    return address;
}

static int lock_open(int folder_fd, const char *program)
{
    char name[FILE_NAME_SIZE];
    snprintf(name, sizeof(name), "%s.lock", program);
    for (;;) {
        int lock = openat(folder_fd, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        if (lock < 0)
            return -1;
        struct stat status;
        bool is_held = flock(lock, LOCK_EX | LOCK_NB) == 0 && fstat(lock, &status) == 0;
        // Its last holder may have removed it meanwhile.
        if (is_held && status.st_nlink > 0)
            return lock;
        close(lock);
        if (!is_held)
            return -1;
    }
}

static bool socket_open(struct runtime_listener *listener)
{
    struct sockaddr_un address = socket_address(listener->folder_fd, listener->program);
    unlink(address.sun_path);
    listener->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    // Nobody can connect before `listen`, by when the mode and the owner are right.
    return listener->socket >= 0 &&
           bind(listener->socket, (struct sockaddr *)&address, sizeof(address)) == 0 &&
           chmod(address.sun_path, 0660) == 0 &&
           (lchown(address.sun_path, operator_id(), (gid_t)-1) == 0 || errno == EINVAL ||
            errno == EPERM) &&
           listen(listener->socket, SOMAXCONN) == 0;
}

// Returns 0 or an errno, which is EWOULDBLOCK if the program runs there already.
static int listener_open(struct runtime_listener *listener, const char *folder, const char *program,
                         struct failure *failure)
{
    *listener = (struct runtime_listener){.program = program, .lock = -1, .socket = -1};
    listener->folder_fd = folder_make(folder, failure);
    if (listener->folder_fd < 0)
        return EACCES;
    listener->lock = lock_open(listener->folder_fd, program);
    if (listener->lock >= 0 && realpath(folder, listener->folder) != NULL && socket_open(listener))
        return 0;
    int error = errno;
    runtime_close(listener);
    if (error == EWOULDBLOCK)
        fail_with(failure, "another %s already runs in %s; stop it, or use another --runtime-dir",
                  strcmp(program, RUNTIME_CONTROL) == 0 ? "shrike-control" : "shrike", folder);
    else
        fail_with(failure, "cannot make a socket in %s: %s", folder, strerror(error));
    return error;
}

bool runtime_listen(struct runtime_listener *listener, const char *folder, const char *program,
                    struct failure *failure)
{
    return listener_open(listener, folder, program, failure) == 0;
}

bool runtime_listen_by_default(struct runtime_listener *listener, const char *name,
                               struct failure *failure)
{
    char base[BASE_SIZE];
    for (unsigned i = 0; base_at(i, base); i++) {
        int fd = folder_make(base, failure);
        if (fd < 0)
            continue;
        close(fd);
        for (unsigned number = 1; number <= MOST_OF_ONE_NAME; number++) {
            char folder[PATH_MAX];
            int length = snprintf(folder, sizeof(folder), "%s/%s", base, name);
            if (number > 1)
                snprintf(folder + length, sizeof(folder) - (size_t)length, "-%u", number);
            int error = listener_open(listener, folder, RUNTIME_DATAPLANE, failure);
            listener->is_default = true;
            if (error == 0)
                return true;
            // A node that is stopping may take the folder away at any step.
            if (error != EWOULDBLOCK && access(base, W_OK) != 0)
                break;
        }
    }
    return false;
}

void runtime_close(struct runtime_listener *listener)
{
    if (listener->lock >= 0) {
        char name[FILE_NAME_SIZE];
        snprintf(name, sizeof(name), "%s.sock", listener->program);
        unlinkat(listener->folder_fd, name, 0);
        snprintf(name, sizeof(name), "%s.lock", listener->program);
        unlinkat(listener->folder_fd, name, 0);
        if (listener->is_default)
            rmdir(listener->folder);
        close(listener->lock);
    }
    if (listener->socket >= 0)
        close(listener->socket);
    close(listener->folder_fd);
}

int runtime_connect(const char *folder, const char *program, int seconds)
{
    int folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder_fd < 0)
        return -1;
    struct sockaddr_un address = socket_address(folder_fd, program);
    struct timeval patience = {.tv_sec = seconds};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | (seconds == 0 ? SOCK_NONBLOCK : 0), 0);
    bool is_open = fd >= 0 &&
                   setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) == 0 &&
                   setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) == 0 &&
                   connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0;
    int error = errno;
    close(folder_fd);
    if (!is_open && fd >= 0)
        close(fd);
    errno = error;
    return is_open ? fd : -1;
}

static bool program_runs(struct runtime_node *node, const char *program, pid_t *pid)
{
    int fd = runtime_connect(node->folder, program, 0);
    if (fd < 0) {
        node->is_forbidden |= errno == EACCES;
        return errno == EAGAIN;
    }
    struct ucred peer = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    close(fd);
    *pid = peer.pid;
    return true;
}

void runtime_list(void (*visit)(void *context, const struct runtime_node *node), void *context)
{
    char base[BASE_SIZE];
    for (unsigned i = 0; base_at(i, base); i++) {
        DIR *entries = opendir(base);
        if (entries == NULL)
            continue;
        // Only root can have made this one, and the installed service's user owns it.
        bool is_safe = strcmp(base, SYSTEM_BASE) == 0 || folder_is_safe(base, dirfd(entries));
        for (struct dirent *entry; is_safe && (entry = readdir(entries)) != NULL;) {
            if (entry->d_name[0] == '.')
                continue;
            char folder[PATH_MAX];
            snprintf(folder, sizeof(folder), "%s/%s", base, entry->d_name);
            struct runtime_node node = {.folder = folder, .name = entry->d_name};
            node.has_dataplane = program_runs(&node, RUNTIME_DATAPLANE, &node.dataplane);
            node.has_control = program_runs(&node, RUNTIME_CONTROL, &(pid_t){0});
            if (node.has_dataplane || node.has_control || node.is_forbidden)
                visit(context, &node);
        }
        closedir(entries);
    }
}

struct search {
    const char *choice;
    char *folder;
    unsigned matches;
    char names[256];
    bool met_forbidden;
};

static void search_visit(void *context, const struct runtime_node *node)
{
    struct search *search = context;
    int64_t pid;
    if (search->choice != NULL && strcmp(search->choice, node->name) != 0 &&
        !(decimal_parse(bytes_of_text(search->choice), &pid) && pid == node->dataplane))
        return;
    search->met_forbidden |= node->is_forbidden;
    if (node->is_forbidden)
        return;
    snprintf(search->folder, PATH_MAX, "%s", node->folder);
    size_t length = strlen(search->names);
    snprintf(search->names + length, sizeof(search->names) - length, "%s%s",
             search->matches++ > 0 ? ", " : "", search->choice ? node->folder : node->name);
}

bool runtime_find(const char *choice, char folder[PATH_MAX], struct failure *failure)
{
    struct search search = {.choice = choice, .folder = folder};
    if (choice == NULL || strchr(choice, '/') == NULL)
        runtime_list(search_visit, &search);
    if (search.matches == 1)
        return true;
    if (search.matches > 1)
        return fail_with(failure,
                         "%u nodes run here; choose one with --node NAME (shrikectl nodes lists "
                         "them): %s",
                         search.matches, search.names);
    if (search.met_forbidden)
        return fail_with(failure, "the node here is another user's; use sudo, or join the group of "
                                  "its sockets");
    if (choice == NULL)
        return fail_with(failure, "no node runs here; start one with scripts/run, or give its "
                                  "runtime-dir as --node FOLDER");
    return realpath(choice, folder) != NULL ||
           fail_with(failure, "no node '%s' runs here; shrikectl nodes lists those that do",
                     choice);
}
