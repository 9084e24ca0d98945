// Matches replies with requests.
#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "api/address.h"
#include "base/clock.h"
#include "tests/bench/load_state.h"

void load_fail(struct load *load, const char *format, ...)
{
    if (load->has_failed)
        return;
    load->has_failed = true;
    char server[ENDPOINT_MAX_TEXT];
    endpoint_format(&load->plan->server, server);
    char cause[sizeof(load->failure->text)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    fail_with(load->failure, "%s: %s", server, cause);
}

// Shows a reply as it would be written after =>, with its text made safe for a terminal.
static void describe(const struct reply_summary *reply, char *to, size_t room)
{
    char text[REPLY_TEXT_KEPT + 1] = "";
    for (size_t i = 0; i < MIN(reply->text.length, REPLY_TEXT_KEPT); i++)
        text[i] = isprint((unsigned char)reply->text.data[i]) ? reply->text.data[i] : '?';
    if (reply->type == '$' && reply->number < 0)
        snprintf(to, room, "nil");
    else if (reply->type == '$')
        snprintf(to, room, "$%" PRId64 " \"%.32s\"", reply->number, text);
    else if (reply->text.length == 0)
        snprintf(to, room, "%c%" PRId64, reply->type, reply->number);
    else
        snprintf(to, room, "%c%s", reply->type, text);
}

static void note_wrong(struct load *load, const struct expectation *expected,
                       const struct reply_summary *reply, uint32_t key)
{
    if (load->result->wrong_replies++ > 0)
        return;
    char shown[2 * REPLY_TEXT_KEPT];
    describe(reply, shown, sizeof(shown));
    struct bytes source = expected->source;
    while (isspace((unsigned char)source.data[0]))
        source = bytes_after(source, 1);
    bool looks_missing = !reply_is_error(reply) && reply->number <= 0;
    fail_with(&load->result->first_wrong, "\"%.*s\" for key %u got %s%s",
              (int)MIN(source.length, 200), source.data, key, shown,
              looks_missing ? "; if the keys are missing, add --preload" : "");
}

static void take_auth_reply(struct load *load, struct lane *lane)
{
    lane->awaits_auth = false;
    load->ready_count++;
    if (!reply_is_error(&lane->reader.summary))
        return;
    char shown[2 * REPLY_TEXT_KEPT];
    describe(&lane->reader.summary, shown, sizeof(shown));
    load_fail(load, "AUTH got %s", shown);
}

static void take_reply(struct load *load, struct lane *lane)
{
    const struct flight *flight = &lane->flights[lane->answered & load->flight_mask];
    const struct pattern *pattern = flight->request.pattern;
    const struct expectation *expected = &pattern->expected[lane->command];
    const struct reply_summary *reply = &lane->reader.summary;
    bool is_right = load->plan->skip_checks
                        ? !reply_is_error(reply)
                        : expectation_is_met(expected, reply, flight->request.key);
    if (UNLIKELY(!is_right))
        note_wrong(load, expected, reply, flight->request.key);
    if (++lane->command < pattern->command_count)
        return;

    histogram_add(&load->result->latency[pattern - load->workload->patterns],
                  load->arrival_ns - flight->due_ns);
    lane->command = 0;
    lane->answered++;
    load->settled++;
    load_give_credit(load, lane);
}

void load_take_replies(struct load *load, struct lane *lane, struct bytes bytes)
{
    // A closed loop shares one reading of the clock among a burst of replies.
    if (load->arrival_ns == 0 || load->plan->rate > 0)
        load->arrival_ns = clock_monotonic_ns();
    load->result->reply_bytes += bytes.length;
    while (bytes.length > 0 && !load->has_failed) {
        enum reply_status status = reply_read(&lane->reader, &bytes);
        if (UNLIKELY(status == REPLY_MALFORMED))
            load_fail(load, "the reply is not RESP; check the address and the port");
        else if (status == REPLY_INCOMPLETE)
            return;
        else if (LIKELY(lane->answered != lane->sent))
            take_reply(load, lane);
        else if (lane->awaits_auth)
            take_auth_reply(load, lane);
        else
            load_fail(load, "a reply came that no request asked for");
    }
}
