#include "drivers/eal.h"

#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_log.h>
#include <rte_memory.h>

#define MB ((size_t)1 << 20)
#define MAX_INSTANCES 1000
#define MAX_PREFIX 20

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

// DPDK's af_xdp driver does not free its UMEM when it closes.
const char *__lsan_default_suppressions(void)
{
    return "leak:libxdp.so\n";
}

const char *__lsan_default_options(void)
{
    return "print_suppressions=0";
}
#endif

static int heap_touch(const struct rte_memseg_list *list, const struct rte_memseg *segment,
                      void *context)
{
    (void)list;
    (void)context;
    __atomic_fetch_add((volatile char *)segment->addr, 0, __ATOMIC_RELAXED);
    return 0;
}

static bool folder_make_own(const char *path)
{
    struct stat status;
    mkdir(path, S_IRWXU);
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           access(path, W_OK) == 0;
}

// The lowest number that no running node has, which is this one's until it exits; -1 if none.
static int instance_claim(const char *lock_path)
{
    int file = open(lock_path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
    if (file < 0)
        return -1;
    for (int instance = 0; instance < MAX_INSTANCES; instance++) {
        struct flock byte = {.l_type = F_WRLCK, .l_start = instance, .l_len = 1};
        if (fcntl(file, F_OFD_SETLK, &byte) == 0)
            return instance;
    }
    close(file);
    return -1;
}

// Finds this node a folder of its own for the telemetry socket. In a shared one, the EAL connects
// to the sockets that are there, and hangs on that of a stopped process.
//
// False if there is none, as on a read-only file system or where another user owns /tmp/dpdk. The
// EAL would then refuse to start, and cannot be asked first, so this follows its rule for the path.
static bool telemetry_claim_prefix(char prefix[MAX_PREFIX])
{
    const char *parent = getenv("RUNTIME_DIRECTORY");
    if (parent == NULL)
        parent = getuid() == 0 ? "/var/run" : getenv("XDG_RUNTIME_DIR");
    if (parent == NULL)
        parent = "/tmp";
    char path[sizeof((struct sockaddr_un){0}.sun_path)];
    if (strlen(parent) + MAX_PREFIX + sizeof("/dpdk//dpdk_telemetry.v2:1") > sizeof(path))
        return false;
    snprintf(path, sizeof(path), "%s/dpdk", parent);
    if (!folder_make_own(path))
        return false;
    snprintf(path, sizeof(path), "%s/dpdk/shrike.lock", parent);
    int instance = instance_claim(path);
    if (instance < 0)
        return false;
    // The first node is where dpdk-telemetry.py looks by default.
    snprintf(prefix, MAX_PREFIX, instance == 0 ? "rte" : "shrike%d", instance);
    snprintf(path, sizeof(path), "%s/dpdk/%s", parent, prefix);
    return folder_make_own(path);
}

bool eal_start(const struct eal_options *options, struct failure *failure)
{
    char lcores[32];
    char heap[32];
    snprintf(lcores, sizeof(lcores), "--lcores=0@%u", options->cpu);
    snprintf(heap, sizeof(heap), "-m%zu", howmany(options->heap_size, MB));

    const char *arguments[16] = {"shrike", lcores};
    int count = 2;
    char prefix[MAX_PREFIX];
    if (options->has_telemetry && telemetry_claim_prefix(prefix)) {
        arguments[count++] = "--file-prefix";
        arguments[count++] = prefix;
    } else {
        arguments[count++] = "--no-telemetry";
    }
    arguments[count++] = options->verbose ? "--log-level=*:info" : "--log-level=*:error";
    // Neither way leaves a file behind, or clashes with another DPDK process.
    if (options->uses_huge_pages) {
        arguments[count++] = "--in-memory";
    } else {
        arguments[count++] = "--no-huge";
        arguments[count++] = "--no-shconf";
        arguments[count++] = heap;
    }
    if (options->pci_device != NULL) {
        arguments[count++] = "--allow";
        arguments[count++] = options->pci_device;
    } else {
        arguments[count++] = "--no-pci";
        arguments[count++] = "--iova-mode=va";
    }

    // libxdp's dispatcher pins programs in a file system, where they would outlive a kill -9.
    setenv("LIBXDP_SKIP_DISPATCHER", "1", 0);
    rte_openlog_stream(stderr);
    cpu_set_t affinity;
    CHECK(sched_getaffinity(0, sizeof(affinity), &affinity) == 0);
    mode_t mask = umask(S_IRWXG | S_IRWXO); // for the telemetry socket
    bool started = rte_eal_init(count, (char **)arguments) >= 0;
    umask(mask);
    sched_setaffinity(0, sizeof(affinity), &affinity);
    if (!started)
        return fail_with(failure, "DPDK did not start: %s; --verbose shows its log",
                         rte_strerror(rte_errno));
    if (!options->uses_huge_pages)
        rte_memseg_walk(heap_touch, NULL);
    return true;
}

void eal_stop(void)
{
    rte_eal_cleanup();
}

// Read-only segments hold nothing that their file does not, so what is needed again comes back.
static int library_trim(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)size;
    (void)context;
    uintptr_t page = (uintptr_t)getpagesize();
    for (unsigned i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        uintptr_t start = roundup(library->dlpi_addr + segment->p_vaddr, page);
        uintptr_t end = (library->dlpi_addr + segment->p_vaddr + segment->p_memsz) / page * page;
        bool is_program = library->dlpi_name[0] == '\0';
        if (!is_program && segment->p_type == PT_LOAD && (segment->p_flags & PF_W) == 0 &&
            start < end && strchr(library->dlpi_name, '/') != NULL)
            madvise((void *)start, end - start, MADV_DONTNEED);
    }
    return 0;
}

void eal_trim(void)
{
    malloc_trim(0);
    dl_iterate_phdr(library_trim, NULL);
}

void log_trap_begin(struct log_trap *trap)
{
    trap->saved_fd = dup(STDERR_FILENO);
    trap->trap_fd = memfd_create("dpdk-log", MFD_CLOEXEC);
    dup2(trap->trap_fd, STDERR_FILENO);
}

void log_trap_end(struct log_trap *trap, struct failure *failure)
{
    char line[160] = "";
    if (failure != NULL && pread(trap->trap_fd, line, sizeof(line) - 1, 0) > 0) {
        struct failure cause = *failure;
        fail_with(failure, "%s (%.*s)", cause.text, (int)strcspn(line, "\n"), line);
    }
    dup2(trap->saved_fd, STDERR_FILENO);
    close(trap->saved_fd);
    close(trap->trap_fd);
}
