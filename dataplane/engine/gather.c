#include "engine/gather.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "commands/queueing.h"
#include "engine/buffers.h"
#include "engine/client.h"
#include "engine/division.h"
#include "engine/fairness.h"
#include "engine/handover.h"
#include "engine/throttle.h"

// A turn ends after this much input, so that a long pipeline leaves room for other clients.
#define TURN_MAX_BYTES ((size_t)64 << 10)

// The client's input, from the next request on.
struct reading {
    struct bytes window;     // contiguous
    struct byte_cursor rest; // after the window
    size_t taken;
};

static struct request *add_request(struct round *round, struct turn *turn)
{
    struct request *request = &round->requests[round->request_count++];
    turn->count++;
    request->session = &turn->client->session;
    return request;
}

// The requests after an AUTH may be another tenant's, with other limits.
static bool changes_user(const struct request *request)
{
    return request->route.command != NULL && request->route.command->flags & COMMAND_NO_AUTH;
}

ALWAYS_INLINE void fill_request(const struct server *server, struct request *request,
                                const struct parsed_request *parsed)
{
    request->argv = parsed->argv;
    request->argc = parsed->argc;
    request->length = parsed->length;
    request->kind = REQUEST_TO_RUN;
    route_request(server, parsed->argv, parsed->argc, &request->route);
}

struct request *gather_parsed(struct core *core, struct turn *turn,
                              const struct parsed_request *parsed)
{
    struct request *request = add_request(&core->round, turn);
    if (LIKELY(parsed->argc > 0))
        fill_request(core->server, request, parsed);
    else
        *request = (struct request){.session = request->session,
                                    .length = parsed->length,
                                    .result = BYTES(""),
                                    .kind = REQUEST_ANSWERED};
    return request;
}

NEVER_INLINE FLATTEN size_t gather_usual(struct core *core, struct turn *turn, struct bytes input,
                                         unsigned limit)
{
    struct round *round = &core->round;
    struct request *first = &round->requests[round->request_count];
    struct request *request = first;
    struct session *session = &turn->client->session;
    struct bytes rest = input;
    struct parsed_request parsed;
    while (request < &round->requests[limit] && round_has_space(round) &&
           request_parse_usual(rest, &round->space, &parsed)) {
        request->session = session;
        fill_request(core->server, request, &parsed);
        if (UNLIKELY(!request->route.is_plain) && changes_user(request))
            break;
        rest = bytes_after(rest, parsed.length);
        request++;
    }
    round->request_count += request - first;
    turn->count += request - first;
    return input.length - rest.length;
}

void gather_error(struct core *core, struct turn *turn, enum request_kind kind, const char *format,
                  ...)
{
    char *text = core->round.errors[core->round.turn_count - 1];
    va_list arguments;
    va_start(arguments, format);
    size_t length = vsnprintf(text, ROUND_ERROR_SIZE - 2, format, arguments);
    va_end(arguments);
    CHECK(length < ROUND_ERROR_SIZE - 2);
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '\n')
            text[i] = ' ';
    }
    memcpy(text + length, "\r\n", sizeof("\r\n"));
    struct request *request = add_request(&core->round, turn);
    *request =
        (struct request){.session = request->session, .result = {text, length + 2}, .kind = kind};
    counter_add(&core->shared->statistics.total_error_replies, 1);
}

static void gather_malformed(struct core *core, struct turn *turn, const char *error)
{
    gather_error(core, turn, REQUEST_FATAL, "-ERR Protocol error: %s", error);
}

// Feeds the scanner from `client->scan_cursor` on, until the request or the input ends.
static enum request_status scan_on(struct client *client, char *error)
{
    enum request_status status = REQUEST_INCOMPLETE;
    while (status == REQUEST_INCOMPLETE) {
        struct bytes piece = byte_cursor_next(&client->scan_cursor, SIZE_MAX);
        if (piece.length == 0)
            break;
        status = request_scan(&client->scanner, piece, client->session.authenticated, error);
    }
    return status;
}

// Drops what has come of the request that is being discarded.
static enum request_status discard_input(struct client *client, char *error)
{
    size_t dropped = client->scanner.scanned;
    enum request_status status;
    if (client->borrowed.length > 0) {
        status =
            request_scan(&client->scanner, client->borrowed, client->session.authenticated, error);
    } else {
        client->scan_cursor = byte_queue_seek(&client->input, 0);
        status = scan_on(client, error);
    }
    client_consume(client, client->scanner.scanned - dropped);
    if (status == REQUEST_READY) {
        client->discarding = false;
        client_restart_scan(client);
    }
    return status;
}

// Drops what has been scanned of the first request, and the rest of it as it comes.
static void start_discarding(struct client *client)
{
    byte_queue_drop(&client->input, client->scanner.scanned);
    client->discarding = !client->scan_is_done;
    if (client->scan_is_done)
        client_restart_scan(client);
}

bool gather_shed(struct client *client)
{
    char error[REQUEST_ERROR_SIZE];
    if (client->input.length == 0 || client->division.parts_left > 0 ||
        client->session.paused_stores != 0)
        return false;
    if (client->discarding)
        return discard_input(client, error) != REQUEST_MALFORMED;
    if (client->owes_refusal)
        return false;
    if (client->scanner.scanned == 0)
        client->scan_cursor = byte_queue_seek(&client->input, 0);
    enum request_status status = client->scan_is_done ? REQUEST_READY : scan_on(client, error);
    // Otherwise its buffers hold a backlog, or replies.
    if (status == REQUEST_MALFORMED ||
        client->scanner.scanned < client_buffered_bytes(client) / 2) {
        client_restart_scan(client);
        return false;
    }
    client->scan_is_done = status == REQUEST_READY;
    start_discarding(client);
    client->owes_refusal = true;
    return true;
}

// A request that is too large is dropped as it comes, so the client hears at once, and its
// connection lives on.
static void refuse(struct core *core, struct turn *turn, bool is_over_limit)
{
    struct client *client = turn->client;
    if (turn->count > 0) { // the requests before it go first
        client_restart_scan(client);
        return;
    }
    if (is_over_limit)
        gather_error(core, turn, REQUEST_ANSWERED,
                     "-ERR request is larger than max-request (%" PRIu64 " bytes)",
                     core->server->settings->max_request);
    else
        gather_error(core, turn, REQUEST_ANSWERED, "-%s", ERROR_NO_MEMORY);
    transaction_fail(&client->session);
    start_discarding(client);
}

// The space to put a whole scanned request together in; NULL if it has to wait for the next round.
static struct request_space *space_for(struct core *core, const struct turn *turn, size_t needed,
                                       struct request_space *staging)
{
    struct round *round = &core->round;
    if (needed <= request_space_left(&round->space))
        return &round->space;
    // An EXEC earlier in the turn may need the staging area, and would wait for it for ever.
    if (round->holds_staging || turn->count > 0)
        return NULL;
    stores_release(core);
    lock_take(&core->engine->staging_lock);
    round->holds_staging = true;
    *staging = core->engine->staging;
    return staging;
}

// Parses a request that is not within one piece of input. What was scanned is not scanned again.
static NEVER_INLINE enum request_status parse_in_pieces(struct core *core, struct turn *turn,
                                                        struct reading *reading,
                                                        struct parsed_request *parsed, char *error)
{
    struct client *client = turn->client;
    if (client->borrowed.length > 0 && turn->count > 0)
        return REQUEST_INCOMPLETE;
    if (client->borrowed.length > CHUNK_SMALL_CAPACITY &&
        !buffers_fill(core, client->borrowed.length)) {
        refuse(core, turn, false);
        return REQUEST_INCOMPLETE;
    }
    client_keep_input(core, client);
    struct byte_cursor start = byte_queue_seek(&client->input, reading->taken);
    if (client->scanner.scanned == 0)
        client->scan_cursor = start;
    enum request_status status = client->scan_is_done ? REQUEST_READY : scan_on(client, error);
    client->scan_is_done = status == REQUEST_READY;

    size_t needed = request_scanned_space(&client->scanner);
    bool is_over_limit = needed > core->server->settings->max_request;
    if (status != REQUEST_MALFORMED &&
        (is_over_limit ||
         (status == REQUEST_INCOMPLETE && !buffers_can_grow(core, client->scanner.scanned)))) {
        refuse(core, turn, is_over_limit);
        return REQUEST_INCOMPLETE;
    }
    if (status != REQUEST_READY)
        return status;
    struct request_space staging;
    struct request_space *space = space_for(core, turn, needed, &staging);
    if (space == NULL)
        return REQUEST_INCOMPLETE;

    size_t length = client->scanner.scanned;
    space->back -= length;
    byte_cursor_copy(&start, space->back, length);
    reading->rest = start;
    reading->window = BYTES("");
    client_restart_scan(client);
    return request_parse((struct bytes){space->back, length}, client->session.authenticated, space,
                         parsed, error);
}

// Whether the next request has been scanned in part.
static bool is_scanning(const struct client *client, const struct reading *reading)
{
    return reading->taken == 0 && client->input.length > 0 && client->scanner.scanned > 0;
}

ALWAYS_INLINE enum request_status parse_next(struct core *core, struct turn *turn,
                                             struct reading *reading, struct parsed_request *parsed,
                                             char *error)
{
    struct client *client = turn->client;
    if (LIKELY(!is_scanning(client, reading))) {
        enum request_status status = request_parse(reading->window, client->session.authenticated,
                                                   &core->round.space, parsed, error);
        if (LIKELY(status == REQUEST_READY))
            reading->window = bytes_after(reading->window, parsed->length);
        if (LIKELY(status == REQUEST_READY || status == REQUEST_MALFORMED))
            return status;
    }
    return parse_in_pieces(core, turn, reading, parsed, error);
}

// True if the turn ends without the request, which is to be cut up now or in the next turn.
static NEVER_INLINE bool divide(struct core *core, struct turn *turn, const struct request *request)
{
    if (!division_is_due(core, turn->client, request) ||
        (turn->count == 1 && !division_start(core, turn->client, request)))
        return false;
    turn->count--;
    core->round.request_count--;
    return true;
}

static unsigned most_requests(const struct core *core, const struct client *client)
{
    unsigned stride = fairness_stride(core, client);
    if (client->session.paused_stores != 0)
        return 1; // those behind it would be parsed in vain
    return stride > 0 ? stride * STRIDE_REQUESTS : ROUND_MAX_REQUESTS;
}

// Takes the client's next requests. If `is_limited`, it stops once they cost `credit`.
ALWAYS_INLINE void fill_turn(struct core *core, struct turn *turn, bool is_limited, int64_t credit)
{
    struct client *client = turn->client;
    struct reading reading = {.window = client->borrowed};
    if (UNLIKELY(client->input.length > 0))
        reading.rest = byte_queue_seek(&client->input, 0);
    // AUTH changes how the next request is read.
    unsigned limit = client->session.authenticated ? ROUND_MAX_REQUESTS : turn->first + 1U;
    if (UNLIKELY(client->is_behind))
        limit = MIN(limit, turn->first + most_requests(core, client));
    // Buffers can cost keys, so a client without the password may not pile up replies.
    if (UNLIKELY(!client->session.authenticated))
        client->session.closing = client->stream->out.length > BUFFER_SMALL_TRANSFER;

    while (core->round.request_count < limit && reading.taken < TURN_MAX_BYTES &&
           round_has_space(&core->round)) {
        if (reading.window.length == 0 &&
            (reading.rest.chunk == NULL ||
             (reading.window = byte_cursor_next(&reading.rest, SIZE_MAX)).length == 0))
            return;
        if (!is_limited && client->session.authenticated && !is_scanning(client, &reading)) {
            size_t most = MIN(reading.window.length, TURN_MAX_BYTES - reading.taken);
            size_t taken =
                gather_usual(core, turn, (struct bytes){reading.window.data, most}, limit);
            reading.window = bytes_after(reading.window, taken);
            reading.taken += taken;
            if (taken > 0)
                continue;
        }
        struct parsed_request parsed;
        char error[REQUEST_ERROR_SIZE];
        enum request_status status = parse_next(core, turn, &reading, &parsed, error);
        if (UNLIKELY(status != REQUEST_READY)) {
            if (status == REQUEST_MALFORMED)
                gather_malformed(core, turn, error);
            return;
        }
        const struct request *request = gather_parsed(core, turn, &parsed);
        const struct command *command = request->route.command;
        if (changes_user(request) ||
            (command != NULL && command->flags & COMMAND_DIVISIBLE && divide(core, turn, request)))
            return;
        if (is_limited && (credit -= request_cost(request)) <= 0)
            return;
        reading.taken += parsed.length;
    }
}

static NEVER_INLINE void fill_limited_turn(struct core *core, struct turn *turn)
{
    unsigned credit = throttle_start_turn(core, turn->client);
    if (credit > 0)
        fill_turn(core, turn, true, credit);
    throttle_end_turn(core, turn);
}

static NEVER_INLINE void fill_refusing_turn(struct core *core, struct turn *turn)
{
    struct client *client = turn->client;
    char error[REQUEST_ERROR_SIZE];
    if (client->owes_refusal) {
        client->owes_refusal = false;
        gather_error(core, turn, REQUEST_ANSWERED, "-%s", ERROR_NO_MEMORY);
        transaction_fail(&client->session);
    } else if (discard_input(client, error) == REQUEST_MALFORMED) {
        gather_malformed(core, turn, error);
    }
}

void gather_client(struct core *core, struct client *client)
{
    client_set_state(core, client, CLIENT_RUNNING);
    struct turn *turn = round_add_turn(&core->round, client);
    if (UNLIKELY(client->discarding | client->broken | client->owes_refusal)) {
        if (!client->broken)
            fill_refusing_turn(core, turn);
    } else if (UNLIKELY(client_is_limited(core, client))) {
        fill_limited_turn(core, turn);
    } else {
        fill_turn(core, turn, false, 0);
    }
}
