#include "control/host/steps.h"

#include <spawn.h>
#include <stdarg.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_WORDS 16
#define LINE_SIZE 2048

void steps_announce(struct steps *steps, const char *format, ...)
{
    char line[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    if (steps->said != NULL)
        json_array_append_new(steps->said, json_string(line));
    else
        printf("%s%s\n", steps->is_dry ? "would: " : "", line);
    fflush(stdout);
}

bool steps_run(struct steps *steps, const char *format, ...)
{
    char line[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    steps_announce(steps, "%s", line);
    if (steps->is_dry)
        return true;

    char *words[MAX_WORDS + 1] = {0};
    char *rest = line;
    for (size_t i = 0; i < MAX_WORDS; i++)
        words[i] = strsep(&rest, " ");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    pid_t child;
    int status = 0;
    int error = posix_spawnp(&child, line, &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0)
        return fail_with(&steps->failure, "cannot run %s: %s", line, strerror(error));
    return (waitpid(child, &status, 0) == child && status == 0) ||
           fail_with(&steps->failure, "%s failed", line);
}
