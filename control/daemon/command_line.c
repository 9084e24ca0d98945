#include "control/daemon/command_line.h"

#include <errno.h>
#include <unistd.h>

#include "control/daemon/control.h"

char **command_line_adopt(const struct message *hello, char **more)
{
    struct bytes words = hello->attachment;
    size_t most = words.length + 2;
    for (char **word = more; word != NULL && *word != NULL; word++)
        most++;
    char **argv = control_allocate(most * sizeof(*argv) + words.length + 1);
    char *folder = memcpy(argv + most, words.data, words.length);
    size_t count = 0;
    for (char *word = strchr(folder, '\0') + 1; word < folder + words.length;
         word = strchr(word, '\0') + 1)
        argv[count++] = word;
    if (count == 0)
        argv[count++] = folder;
    for (char **word = more; word != NULL && *word != NULL; word++)
        argv[count++] = *word;
    if (chdir(folder) != 0)
        control_log("cannot enter the dataplane's working folder %s: %s", folder, strerror(errno));
    return argv;
}
