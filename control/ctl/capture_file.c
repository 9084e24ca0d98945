#include "control/ctl/capture_file.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int output_take(struct failure *failure)
{
    struct stat status;
    if (isatty(STDOUT_FILENO)) {
        fail_with(failure, "packets are not for a terminal; pipe them into tcpdump -r -");
        return -1;
    }
    bool is_file = fstat(STDOUT_FILENO, &status) == 0 && S_ISREG(status.st_mode);
    int file = is_file && fchmod(STDOUT_FILENO, S_IRUSR | S_IWUSR) != 0 ? -1 : dup(STDOUT_FILENO);
    if (file < 0)
        fail_with(failure, "cannot make standard output private: %s", strerror(errno));
    return file;
}

static int file_replace(const char *path, struct failure *failure)
{
    char copy[PATH_MAX];
    char folder[PATH_MAX];
    snprintf(copy, sizeof(copy), "%s", path);
    if (realpath(dirname(copy), folder) == NULL) {
        fail_with(failure, "cannot write %s: %s", path, strerror(errno));
        return -1;
    }
    // /dev/stdout may lead to a plain file, but is not ours to replace.
    struct stat status;
    if (strcmp(folder, "/dev") == 0 || (stat(path, &status) == 0 && !S_ISREG(status.st_mode))) {
        fail_with(failure, "%s is not a plain file; name one, or use -w - for a pipe", path);
        return -1;
    }
    char draft[PATH_MAX + 32];
    snprintf(draft, sizeof(draft), "%s/.capture-XXXXXX", folder);
    int file = mkstemp(draft);
    if (file >= 0 && rename(draft, path) == 0)
        return file;
    fail_with(failure, "cannot write %s: %s", path, strerror(errno));
    if (file >= 0) {
        unlink(draft);
        close(file);
    }
    return -1;
}

pcap_dumper_t *capture_file_open(pcap_t *format, const char *path, struct failure *failure)
{
    int file = strcmp(path, "-") == 0 ? output_take(failure) : file_replace(path, failure);
    if (file < 0)
        return NULL;
    FILE *stream = fdopen(file, "w");
    CHECK(stream != NULL);
    pcap_dumper_t *dumper = pcap_dump_fopen(format, stream);
    if (dumper == NULL)
        fail_with(failure, "cannot write %s: %s", path, pcap_geterr(format));
    return dumper;
}
