// Packet capture, for one reader at a time. The reader polls, and the capture ends if it stops.
#include "admin/ops.h"
#include "api/json_field.h"
#include "base/clock.h"
#include "drivers/capture.h"
#include "drivers/driver.h"

#define READ_SIZE ((size_t)512 << 10)

static uint64_t lease_end_ns(void)
{
    return clock_monotonic_ns() + CAPTURE_LEASE_SECONDS * NS_PER_SECOND;
}

static bool is_running(struct capture *capture)
{
    if (clock_monotonic_ns() > capture->deadline_ns)
        capture_stop(capture);
    return capture_is_on(capture);
}

// Takes `snap_length`, with the BPF program attached. Answers with an `id`.
bool admin_capture_start(struct admin_call *call)
{
    struct capture *capture = call->admin->driver->capture;
    if (capture == NULL)
        return fail_with(&call->failure,
                         "this node runs with --listen, so the kernel has its packets; "
                         "use tcpdump -i any port %u",
                         endpoint_port(&call->admin->driver->endpoint));
    json_int_t snap_length = field_integer(call->request.body, "snap_length");
    if (snap_length < 1 || snap_length > CAPTURE_MAX_SNAP_LENGTH)
        return fail_with(&call->failure, "snap_length must be 1 to %d", CAPTURE_MAX_SNAP_LENGTH);
    if (is_running(capture))
        return fail_with(&call->failure,
                         "another capture is running; one whose shrikectl has died ends within "
                         "%d seconds",
                         CAPTURE_LEASE_SECONDS);
    if (!capture_start(capture, call->request.attachment, (uint32_t)snap_length, lease_end_ns(),
                       &call->failure))
        return false;
    json_object_set_new(call->reply, "id", json_integer(capture->id));
    return true;
}

// Takes `id`, and `stop` to take no more frames. Attaches records, and says how many frames were
// `dropped` so far and whether the capture is `running`. An empty reply after it stopped is the
// last.
bool admin_capture_read(struct admin_call *call)
{
    struct capture *capture = call->admin->driver->capture;
    json_int_t id = field_integer(call->request.body, "id");
    if (capture == NULL || id == 0 || id != capture->id)
        return fail_with(&call->failure, "the node no longer has this capture");
    if (json_is_true(json_object_get(call->request.body, "stop")))
        capture_stop(capture);
    bool was_running = is_running(capture);
    capture->deadline_ns = lease_end_ns();

    char *records = admin_attach(call, READ_SIZE);
    if (records == NULL)
        return false;
    call->attachment_size = capture_read(capture, records, READ_SIZE);
    if (!was_running && call->attachment_size == 0)
        capture_clear(capture);
    json_object_set_new(call->reply, "dropped", json_integer(capture_dropped(capture)));
    json_object_set_new(call->reply, "running", json_boolean(was_running));
    return true;
}
