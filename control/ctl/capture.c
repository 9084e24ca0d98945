// shrikectl capture: compiles the filter, then polls the node for frames until a limit is reached.
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "api/capture.h"
#include "api/settings.h"
#include "base/clock.h"
#include "control/ctl/capture_file.h"
#include "control/ctl/commands.h"

#define PCAP_RECORD_HEADER_SIZE 16
#define MAX_FILTER 8192
// After a reply this small, the node's rings are nearly empty.
#define SMALL_REPLY (64 << 10)
#define PAUSE_NS (2 * NS_PER_MS)

struct recording {
    char filter[MAX_FILTER];
    const char *path;
    uint64_t max_seconds;
    uint64_t max_bytes;
    uint64_t max_packets;
    uint64_t snap_length;

    sigset_t stop_signals;
    json_int_t id;
    pcap_dumper_t *file;
    uint64_t packets;
    uint64_t bytes; // of the file
    json_int_t dropped;
    bool is_full;
    const char *ending; // why it stops; NULL until then
};

static enum ctl_exit parse_arguments(struct ctl *ctl, int argc, char **argv, struct recording *self)
{
    static const struct option options[] = {
        {"write", required_argument, NULL, 'w'},       {"seconds", required_argument, NULL, 't'},
        {"size", required_argument, NULL, 'C'},        {"count", required_argument, NULL, 'c'},
        {"snap-length", required_argument, NULL, 's'}, {0},
    };
    for (int option; (option = ctl_option(ctl, argc, argv, "w:c:s:", options)) != -1;) {
        struct failure failure;
        if (option == 'w')
            self->path = optarg;
        if (option == 'C' && !size_parse(optarg, &self->max_bytes, &failure))
            return ctl_fail(ctl, CTL_USAGE, "--size: %s", failure.text);
        if (option == '?' ||
            (option == 't' && !ctl_number(ctl, "--seconds", 1, INT32_MAX, &self->max_seconds)) ||
            (option == 'c' && !ctl_number(ctl, "--count", 1, INT64_MAX, &self->max_packets)) ||
            (option == 's' && !ctl_number(ctl, "--snap-length", 0, INT32_MAX, &self->snap_length)))
            return CTL_USAGE;
    }
    if (self->path == NULL || self->path[0] == '\0')
        return ctl_fail(ctl, CTL_USAGE, "name the file to write, with -w FILE");
    if (ctl->json && strcmp(self->path, "-") == 0)
        return ctl_fail(ctl, CTL_USAGE, "--json and -w - both need standard output");
    if (self->max_bytes < 1024)
        return ctl_fail(ctl, CTL_USAGE, "--size must be 1kb or more");
    if (self->snap_length == 0 || self->snap_length > CAPTURE_MAX_SNAP_LENGTH)
        self->snap_length = CAPTURE_MAX_SNAP_LENGTH;
    // As for tcpdump, the filter may be several words.
    for (size_t length = 0; optind < argc; optind++) {
        length += snprintf(self->filter + length, MAX_FILTER - length, "%s ", argv[optind]);
        if (length >= MAX_FILTER)
            return ctl_fail(ctl, CTL_USAGE, "the filter is over %d bytes long", MAX_FILTER - 2);
    }
    return CTL_OK;
}

static enum ctl_exit recording_start(struct ctl *ctl, struct recording *self, pcap_t *format)
{
    struct bpf_program program;
    if (pcap_compile(format, &program, self->filter, 1, PCAP_NETMASK_UNKNOWN) != 0)
        return ctl_fail(ctl, CTL_USAGE, "bad filter: %s", pcap_geterr(format));
    enum ctl_exit code = ctl_ask_with(
        ctl, json_pack("{s:s, s:i}", "op", "capture.start", "snap_length", (int)self->snap_length),
        (struct bytes){(char *)program.bf_insns, program.bf_len * sizeof(*program.bf_insns)});
    pcap_freecode(&program);
    self->id = field_integer(ctl->reply.body, "id");
    return code;
}

static void recording_write(struct recording *self, struct bytes records)
{
    struct capture_record record;
    while (!self->is_full && records.length >= sizeof(record)) {
        memcpy(&record, records.data, sizeof(record));
        records = bytes_after(records, sizeof(record));
        CHECK(record.kept <= records.length);
        if (self->bytes + PCAP_RECORD_HEADER_SIZE + record.kept > self->max_bytes) {
            self->is_full = true;
            self->ending = "size";
            return;
        }
        // In a file of nanosecond precision, the second field holds nanoseconds.
        struct pcap_pkthdr header = {
            {record.time_ns / NS_PER_SECOND, record.time_ns % NS_PER_SECOND},
            record.kept,
            record.length};
        pcap_dump((u_char *)self->file, &header, (const u_char *)records.data);
        records = bytes_after(records, record.kept);
        self->bytes += PCAP_RECORD_HEADER_SIZE + record.kept;
        if (++self->packets == self->max_packets) {
            self->is_full = true;
            self->ending = "count";
        }
    }
}

// Goes on after the node has stopped, until it has handed over all that it holds.
static enum ctl_exit recording_run(struct ctl *ctl, struct recording *self)
{
    uint64_t end_ns = clock_monotonic_ns() + self->max_seconds * NS_PER_SECOND;
    enum ctl_exit outcome = CTL_OK;
    for (;;) {
        enum ctl_exit code = ctl_ask(ctl, json_pack("{s:s, s:I, s:b}", "op", "capture.read", "id",
                                                    self->id, "stop", self->ending != NULL));
        if (code != CTL_OK)
            return code;
        struct bytes records = ctl->reply.attachment;
        // Drops after the file's last packet leave no gap in it.
        if (!self->is_full) {
            self->dropped = field_integer(ctl->reply.body, "dropped");
            recording_write(self, records);
            if (pcap_dump_flush(self->file) != 0 || ferror(pcap_dump_file(self->file))) {
                self->is_full = true;
                self->ending = "error";
                outcome =
                    ctl_fail(ctl, CTL_FAILED, "cannot write %s: %s", self->path, strerror(errno));
            }
        }
        if (records.length == 0 && json_is_false(json_object_get(ctl->reply.body, "running")))
            break;
        struct timespec pause = {.tv_nsec = records.length < SMALL_REPLY ? PAUSE_NS : 0};
        if (self->ending == NULL && sigtimedwait(&self->stop_signals, NULL, &pause) > 0)
            self->ending = "signal";
        if (self->ending == NULL && clock_monotonic_ns() >= end_ns)
            self->ending = "time";
    }
    if (self->ending == NULL)
        return ctl_fail(ctl, CTL_FAILED, "the node ended the capture, which went unread for %d s",
                        CAPTURE_LEASE_SECONDS);
    return outcome;
}

static void recording_report(const struct ctl *ctl, const struct recording *self)
{
    if (!ctl->json) {
        fprintf(stderr, "%" PRIu64 " packets captured, %lld dropped; stopped by %s\n",
                self->packets, self->dropped, self->ending ? self->ending : "error");
        return;
    }
    json_t *report =
        json_pack("{s:o, s:I, s:I, s:I, s:s}", "file", json_safe_text(bytes_of_text(self->path)),
                  "packets", (json_int_t)self->packets, "bytes", (json_int_t)self->bytes, "dropped",
                  self->dropped, "stopped_by", self->ending ? self->ending : "error");
    ctl_print_json(report);
    json_decref(report);
}

// The file is made only once the node has agreed, so that a refusal replaces nothing.
static enum ctl_exit record(struct ctl *ctl, struct recording *self, pcap_t *format)
{
    enum ctl_exit code = recording_start(ctl, self, format);
    if (code != CTL_OK)
        return code;
    signal(SIGPIPE, SIG_IGN);
    sigemptyset(&self->stop_signals);
    sigaddset(&self->stop_signals, SIGINT);
    sigaddset(&self->stop_signals, SIGTERM);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) { // unless under nohup
        sigaddset(&self->stop_signals, SIGHUP);
        signal(SIGHUP, SIG_DFL);
    }
    sigprocmask(SIG_BLOCK, &self->stop_signals, NULL);

    struct failure failure;
    self->file = capture_file_open(format, self->path, &failure);
    if (self->file == NULL) {
        self->is_full = true;
        self->ending = "error";
        recording_run(ctl, self);
        return ctl_fail(ctl, CTL_FAILED, "%s", failure.text);
    }
    self->bytes = sizeof(struct pcap_file_header);
    fprintf(stderr, "capturing for up to %" PRIu64 " s; Ctrl-C stops\n", self->max_seconds);
    code = recording_run(ctl, self);
    pcap_dump_close(self->file);
    recording_report(ctl, self);
    return code;
}

static enum ctl_exit run_capture(struct ctl *ctl, int argc, char **argv)
{
    struct recording self = {.max_seconds = 60, .max_bytes = 100 << 20};
    enum ctl_exit code = parse_arguments(ctl, argc, argv, &self);
    if (code != CTL_OK)
        return code;
    pcap_t *format = pcap_open_dead_with_tstamp_precision(DLT_EN10MB, (int)self.snap_length,
                                                          PCAP_TSTAMP_PRECISION_NANO);
    CHECK(format != NULL);
    code = record(ctl, &self, format);
    pcap_close(format);
    return code;
}

const struct ctl_command capture_command = {
    "capture", "Records the DPDK port's packets, for tcpdump or Wireshark.",
    "Usage: shrikectl capture ['FILTER'] -w FILE [OPTIONS]\n\n"
    "FILTER is as for tcpdump, such as 'host 10.0.0.7 and tcp'. The file holds users' data and\n"
    "passwords, so only its owner can read it. The first limit reached ends the capture.\n\n"
    "  -w, --write FILE          The pcap file to make or replace; - for standard output.\n"
    "  --seconds SECONDS         The longest time. Default: 60.\n"
    "  --size SIZE               The largest file. Default: 100mb.\n"
    "  -c, --count PACKETS       The most packets.\n"
    "  -s, --snap-length BYTES   Keep only the start of each packet.\n",
    run_capture};
