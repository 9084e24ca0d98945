#include "drivers/capture.h"

#include <sys/mman.h>
#include <sys/param.h>

#include <rte_ether.h>
#include <rte_mbuf.h>

#include "base/clock.h"
#include "base/lock.h"

#define ADDRESSES_SIZE (2 * RTE_ETHER_ADDR_LEN)

struct capture *capture_create(unsigned core_count)
{
    struct capture *capture =
        mmap(NULL, sizeof(*capture), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *rings = mmap(NULL, core_count * CAPTURE_RING_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(capture != MAP_FAILED && rings != MAP_FAILED);
    // Clearing a huge page at its first touch would stall a core.
    madvise(rings, core_count * CAPTURE_RING_SIZE, MADV_NOHUGEPAGE);
    capture->core_count = core_count;
    for (unsigned core = 0; core < core_count; core++)
        capture->taps[core].ring = rings + core * CAPTURE_RING_SIZE;
    return capture;
}

void capture_destroy(struct capture *capture)
{
    munmap(capture->taps[0].ring, capture->core_count * CAPTURE_RING_SIZE);
    munmap(capture, sizeof(*capture));
}

static uint64_t ring_write(char *ring, uint64_t position, const void *from, size_t length)
{
    size_t at = position % CAPTURE_RING_SIZE;
    size_t first = MIN(length, CAPTURE_RING_SIZE - at);
    memcpy(ring + at, from, first);
    memcpy(ring, (const char *)from + first, length - first);
    return position + length;
}

static void ring_read(const char *ring, uint64_t position, void *to, size_t length)
{
    size_t at = position % CAPTURE_RING_SIZE;
    size_t first = MIN(length, CAPTURE_RING_SIZE - at);
    memcpy(to, ring + at, first);
    memcpy((char *)to + first, ring, length - first);
}

// The frame as it is on the wire: in one piece, and with any VLAN tag that the port took off.
static const u_char *frame_flatten(const struct rte_mbuf *frame, struct pcap_pkthdr *sizes,
                                   u_char scratch[CAPTURE_MAX_SNAP_LENGTH])
{
    struct rte_vlan_hdr tag;
    uint32_t length = MIN(frame->pkt_len, CAPTURE_MAX_SNAP_LENGTH - sizeof(tag));
    const u_char *data = rte_pktmbuf_read(frame, 0, length, scratch);
    *sizes = (struct pcap_pkthdr){.caplen = length, .len = frame->pkt_len};
    if ((frame->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) == 0 || length < ADDRESSES_SIZE)
        return data;
    memmove(scratch + ADDRESSES_SIZE + sizeof(tag), data + ADDRESSES_SIZE, length - ADDRESSES_SIZE);
    memmove(scratch, data, ADDRESSES_SIZE);
    store_u32(scratch + ADDRESSES_SIZE,
              htonl((uint32_t)RTE_ETHER_TYPE_VLAN << 16 | frame->vlan_tci));
    sizes->caplen += sizeof(tag);
    sizes->len += sizeof(tag);
    return scratch;
}

void capture_stage(struct capture *capture, unsigned core, struct rte_mbuf *const *frames,
                   unsigned count)
{
    CHECK(count <= CAPTURE_MAX_BURST);
    struct capture_tap *tap = &capture->taps[core];
    // This comes before the clock and `is_on` are read. So a reader that finds it clear knows that
    // the next record is later than its own clock, and that the core will see a stop.
    atomic_store(&tap->is_writing, true);
    bool is_on = atomic_load(&capture->is_on);
    uint64_t now_ns = clock_monotonic_ns();
    if (is_on && now_ns > capture->deadline_ns)
        capture->is_on = is_on = false;
    atomic_store_explicit(&tap->last_ns, now_ns, memory_order_release);

    uint64_t head = atomic_load_explicit(&tap->head, memory_order_relaxed);
    uint64_t end = atomic_load_explicit(&tap->tail, memory_order_acquire) + CAPTURE_RING_SIZE;
    unsigned dropped = 0;
    for (unsigned i = 0; i <= count; i++) {
        tap->staged[i].head = head;
        tap->staged[i].dropped = dropped;
        if (i == count || !is_on)
            continue;
        u_char scratch[CAPTURE_MAX_SNAP_LENGTH];
        struct pcap_pkthdr sizes;
        const u_char *data = frame_flatten(frames[i], &sizes, scratch);
        if (pcap_offline_filter(&capture->filter, &sizes, data) == 0)
            continue;
        struct capture_record record = {now_ns, MIN(sizes.caplen, capture->snap_length), sizes.len};
        if (head + sizeof(record) + record.kept > end) {
            dropped++;
            continue;
        }
        head = ring_write(tap->ring, head, &record, sizeof(record));
        head = ring_write(tap->ring, head, data, record.kept);
    }
}

void capture_commit(struct capture *capture, unsigned core, unsigned count)
{
    struct capture_tap *tap = &capture->taps[core];
    counter_add(&tap->dropped, tap->staged[count].dropped);
    atomic_store_explicit(&tap->head, tap->staged[count].head, memory_order_release);
    atomic_store_explicit(&tap->is_writing, false, memory_order_release);
}

// libpcap allows a jump backwards, for `protochain`. A core may not run a loop.
static bool program_has_loop(const struct bpf_insn *instructions, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (BPF_CLASS(instructions[i].code) == BPF_JMP && BPF_OP(instructions[i].code) == BPF_JA &&
            instructions[i].k >= count)
            return true;
    }
    return false;
}

bool capture_start(struct capture *capture, struct bytes program, uint32_t snap_length,
                   uint64_t deadline_ns, struct failure *failure)
{
    struct bpf_insn instructions[CAPTURE_MAX_INSTRUCTIONS];
    size_t count = program.length / sizeof(instructions[0]);
    if (program.length > sizeof(instructions))
        return fail_with(failure, "the filter takes over %d instructions; use a shorter one",
                         CAPTURE_MAX_INSTRUCTIONS);
    if (count > 0)
        memcpy(instructions, program.data, program.length);
    if (count == 0 || !bpf_validate(instructions, (int)count))
        return fail_with(failure, "the filter is not a valid BPF program");
    if (program_has_loop(instructions, count))
        return fail_with(failure, "the filter has a loop, as protochain does; use proto instead");

    capture_clear(capture);
    memcpy(capture->instructions, instructions, program.length);
    capture->filter = (struct bpf_program){(u_int)count, capture->instructions};
    capture->snap_length = snap_length;
    capture->id++;
    capture->unix_offset_ns = clock_read_ns(CLOCK_REALTIME) - clock_monotonic_ns();
    for (struct capture_tap *tap = capture->taps; tap < capture->taps + capture->core_count;
         tap++) {
        memset(tap->ring, 0, CAPTURE_RING_SIZE); // so that no core takes the page faults
        counter_set(&tap->dropped, 0);
    }
    capture->deadline_ns = deadline_ns;
    capture->is_on = true;
    return true;
}

// Every record older than this is in a ring already.
static uint64_t capture_horizon(const struct capture *capture)
{
    uint64_t horizon_ns = clock_monotonic_ns();
    atomic_thread_fence(memory_order_seq_cst);
    for (unsigned core = 0; core < capture->core_count; core++) {
        const struct capture_tap *tap = &capture->taps[core];
        if (tap->is_writing) {
            uint64_t last_ns = tap->last_ns;
            horizon_ns = MIN(horizon_ns, last_ns);
        }
    }
    return horizon_ns;
}

// The time is UINT64_MAX if the ring is empty.
static struct capture_record tap_peek(const struct capture_tap *tap)
{
    struct capture_record record = {.time_ns = UINT64_MAX};
    uint64_t tail = atomic_load_explicit(&tap->tail, memory_order_relaxed);
    if (tail < atomic_load_explicit(&tap->head, memory_order_acquire))
        ring_read(tap->ring, tail, &record, sizeof(record));
    return record;
}

size_t capture_read(struct capture *capture, char *to, size_t room)
{
    uint64_t horizon_ns = capture_horizon(capture);
    struct capture_record next[SETTINGS_MAX_CORES] = {0};
    for (unsigned core = 0; core < capture->core_count; core++)
        next[core] = tap_peek(&capture->taps[core]);

    for (size_t length = 0;;) {
        unsigned oldest = 0;
        for (unsigned core = 1; core < capture->core_count; core++)
            oldest = next[core].time_ns < next[oldest].time_ns ? core : oldest;
        struct capture_record record = next[oldest];
        size_t size = sizeof(record) + record.kept;
        if (record.time_ns > horizon_ns || length + size > room)
            return length;
        struct capture_tap *tap = &capture->taps[oldest];
        uint64_t tail = atomic_load_explicit(&tap->tail, memory_order_relaxed);
        ring_read(tap->ring, tail, to + length, size);
        store_u64(to + length + offsetof(struct capture_record, time_ns),
                  record.time_ns + capture->unix_offset_ns);
        length += size;
        atomic_store_explicit(&tap->tail, tail + size, memory_order_release);
        next[oldest] = tap_peek(tap);
    }
}

uint64_t capture_dropped(const struct capture *capture)
{
    uint64_t dropped = 0;
    for (unsigned core = 0; core < capture->core_count; core++)
        dropped += counter_read(&capture->taps[core].dropped);
    return dropped;
}

void capture_stop(struct capture *capture)
{
    capture->is_on = false;
    for (unsigned core = 0; core < capture->core_count; core++) {
        for (unsigned spins = 0; capture->taps[core].is_writing;)
            spin_pause(&spins);
    }
}

void capture_clear(struct capture *capture)
{
    capture_stop(capture);
    for (unsigned core = 0; core < capture->core_count; core++)
        capture->taps[core].tail = capture->taps[core].head;
    madvise(capture->taps[0].ring, capture->core_count * CAPTURE_RING_SIZE, MADV_DONTNEED);
}
