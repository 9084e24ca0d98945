// A node's runtime folder, where its dataplane and its daemon each keep a socket and a lock.
//
// Without `runtime-dir`, the folder is named after the node's address, within the first usable one
// of /run/shrike, /run/user/UID/shrike and /tmp/shrike-UID, or within $SHRIKE_RUNTIME alone.
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/failure.h"

#define RUNTIME_DATAPLANE "dataplane"
#define RUNTIME_CONTROL "control"

struct runtime_listener {
    char folder[PATH_MAX]; // absolute
    const char *program;
    int folder_fd;
    int lock;
    int socket; // does not block
    bool is_default;
};

// Makes the folder if need be. Fails if others could write there, or if `program` runs there now.
bool runtime_listen(struct runtime_listener *listener, const char *folder, const char *program,
                    struct failure *failure);
// For a dataplane, in a default folder. Adds a number to `name` if another node has it.
bool runtime_listen_by_default(struct runtime_listener *listener, const char *name,
                               struct failure *failure);
// Removes the socket, and the folder if it was the last thing in a default one.
void runtime_close(struct runtime_listener *listener);

// A socket that blocks for `seconds` at most, or never if that is 0. On failure -1, with errno.
int runtime_connect(const char *folder, const char *program, int seconds);

struct runtime_node {
    const char *folder;
    const char *name;
    pid_t dataplane; // 0 if it does not run, or is in another PID namespace
    bool has_dataplane;
    bool has_control;
    bool is_forbidden; // its sockets are another user's
};

// Visits each default folder in which a program runs.
void runtime_list(void (*visit)(void *context, const struct runtime_node *node), void *context);
// Finds the node that `choice` names: by its folder, its folder's name, or its dataplane's process
// ID. With no choice, finds the only one.
bool runtime_find(const char *choice, char folder[PATH_MAX], struct failure *failure);
