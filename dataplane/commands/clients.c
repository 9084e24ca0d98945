// CLIENT: naming, listing and closing connections.
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "commands/access.h"
#include "commands/connection.h"
#include "commands/families.h"
#include "commands/text.h"

#define LINE_SIZE 1024
#define MAX_LISTED_IDS (CALL_SCRATCH_SIZE / sizeof(int64_t))

static void run_client_id(struct call *call)
{
    reply_integer(&call->reply, (int64_t)call->session->id);
}

static void run_client_getname(struct call *call)
{
    const char *name = session_labels(call->session)->name;
    if (name[0] != '\0')
        reply_text(&call->reply, name);
    else
        reply_null(&call->reply);
}

static void run_client_setname(struct call *call)
{
    if (call_set_name(call, call->argv[2]))
        reply_ok(&call->reply);
}

static bool set_library_label(struct call *call, struct bytes option, struct bytes text)
{
    if (bytes_are_word(option, "lib-name"))
        return call_set_label(call, offsetof(struct labels, library), SESSION_MAX_LIBRARY,
                              "lib-name", text);
    if (bytes_are_word(option, "lib-ver"))
        return call_set_label(call, offsetof(struct labels, library_version),
                              SESSION_MAX_LIBRARY_VERSION, "lib-ver", text);
    reply_error(&call->reply, "ERR Unrecognized option '%.*s'", quoted_size(option), option.data);
    return false;
}

static void run_client_setinfo(struct call *call)
{
    if (set_library_label(call, call->argv[2], call->argv[3]))
        reply_ok(&call->reply);
}

static void take_sample(const struct call *call, struct session *session)
{
    bool is_caller = session == call->session;
    int64_t idle_ms = call->now_ms - (int64_t)counter_read(&session->active_ms);
    session->listed_command = is_caller ? call->command : session->last_command;
    session->listed_idle_seconds = MAX(idle_ms, 0) / 1000;
}

// Client libraries insist on some fields that can only be 0 here.
static void describe(const struct call *call, const struct session *session, struct text *line)
{
    const struct labels *labels = session_labels(session);
    char peer[ENDPOINT_MAX_TEXT];
    char local[ENDPOINT_MAX_TEXT];
    endpoint_format(&session->peer, peer);
    endpoint_format(&labels->local, local);
    line->length = 0;
    text_add(line, "id=%" PRIu64 " addr=%s laddr=%s name=%s age=%" PRId64 " idle=%" PRIu32,
             session->id, peer, local, labels->name,
             MAX(call->now_ms - session->created_ms, 0) / 1000, session->listed_idle_seconds);
    text_add(line, " flags=%c db=0 sub=0 psub=0 ssub=0 multi=%" PRId64,
             session->in_transaction ? 'x' : 'N',
             session->in_transaction ? (int64_t)session->queued_commands : -1);
    text_add(line,
             " qbuf=%" PRIu32 " qbuf-free=0 argv-mem=0 obl=0 oll=0 omem=%" PRIu32
             " tot-mem=%" PRIu64,
             session->input_bytes, session->output_bytes,
             (uint64_t)session->input_bytes + session->output_bytes);
    text_add(line, " cmd=%s user=%s resp=%d lib-name=%s lib-ver=%s\n",
             session->listed_command != NULL ? session->listed_command->name : "NULL",
             call->server->tenants.all[session->tenant].spec.name, session->protocol,
             labels->library, labels->library_version);
}

static void run_client_info(struct call *call)
{
    struct text line = text_in_scratch(call);
    take_sample(call, call->session);
    describe(call, call->session, &line);
    reply_verbatim(&call->reply, text_bytes(&line));
}

// Walks the sessions that pass every test that is set.
struct selection {
    unsigned viewer; // the tenant that asks
    bool has_user;
    unsigned user;
    const int64_t *ids; // sorted
    size_t id_count;
    const struct bytes *peer;
    const struct bytes *local;
    const struct session *spared;
    bool wants_other_type; // such as replicas, of which there are none

    unsigned core; // of `session`
    struct session *session;
};

static int compare_ids(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static bool is_endpoint(const struct bytes *sought, const union endpoint *endpoint)
{
    if (sought == NULL)
        return true;
    char text[ENDPOINT_MAX_TEXT];
    endpoint_format(endpoint, text);
    return bytes_equal(*sought, bytes_of_text(text));
}

// A tenant sees only its own clients. A proxy's link serves many, and is the operator's.
static bool is_visible(const struct selection *selection, const struct session *session)
{
    return (selection->viewer == TENANT_DEFAULT ||
            (session->tenant == selection->viewer && session->peer_kind == PEER_NONE)) &&
           (!selection->has_user || session->tenant == selection->user);
}

static bool is_selected(const struct selection *selection, const struct session *session)
{
    int64_t id = (int64_t)session->id;
    return !session->killed && is_visible(selection, session) && session != selection->spared &&
           !selection->wants_other_type &&
           (selection->ids == NULL ||
            bsearch(&id, selection->ids, selection->id_count, sizeof(id), compare_ids) != NULL) &&
           is_endpoint(selection->peer, &session->peer) &&
           is_endpoint(selection->local, &session_labels(session)->local);
}

// NULL after the last one, and then it starts again.
static struct session *select_next(const struct server *server, struct selection *selection)
{
    struct session *session = selection->session;
    if (session == NULL)
        selection->core = 0;
    session = session != NULL ? LIST_NEXT(session, peers) : LIST_FIRST(&server->cores[0].sessions);
    for (;;) {
        while (session != NULL && !is_selected(selection, session))
            session = LIST_NEXT(session, peers);
        if (session != NULL || ++selection->core == server->core_count)
            return selection->session = session;
        session = LIST_FIRST(&server->cores[selection->core].sessions);
    }
}

static bool parse_type(struct call *call, struct bytes type, struct selection *selection)
{
    selection->wants_other_type = bytes_are_word(type, "master") || bytes_are_word(type, "slave") ||
                                  bytes_are_word(type, "replica") || bytes_are_word(type, "pubsub");
    if (selection->wants_other_type || bytes_are_word(type, "normal"))
        return true;
    reply_error(&call->reply, "ERR Unknown client type '%.*s'", quoted_size(type), type.data);
    return false;
}

static bool parse_list_filter(struct call *call, struct selection *selection)
{
    if (call->argc == 2)
        return true;
    if (call->argc == 4 && bytes_are_word(call->argv[2], "type"))
        return parse_type(call, call->argv[3], selection);
    if (call->argc < 4 || !bytes_are_word(call->argv[2], "id"))
        return call_fail(call, ERROR_SYNTAX);
    int64_t *ids = call->scratch;
    selection->ids = ids;
    selection->id_count = call->argc - 3;
    if (selection->id_count > MAX_LISTED_IDS) {
        reply_error(&call->reply, "ERR more IDs than the limit of %zu", MAX_LISTED_IDS);
        return false;
    }
    for (size_t i = 0; i < selection->id_count; i++) {
        if (!decimal_parse(call->argv[3 + i], &ids[i]))
            return call_fail(call, "ERR Invalid client ID");
    }
    qsort(ids, selection->id_count, sizeof(*ids), compare_ids);
    return true;
}

static void run_client_list(struct call *call)
{
    struct selection selection = {.viewer = call->session->tenant};
    if (!parse_list_filter(call, &selection))
        return;
    char buffer[LINE_SIZE];
    struct text line = {buffer, 0, sizeof(buffer)};
    size_t length = 0;
    while (select_next(call->server, &selection) != NULL) {
        take_sample(call, selection.session);
        describe(call, selection.session, &line);
        length += line.length;
    }
    reply_verbatim_open(&call->reply, length);
    while (select_next(call->server, &selection) != NULL) {
        describe(call, selection.session, &line);
        reply_raw(&call->reply, text_bytes(&line));
    }
    reply_bulk_close(&call->reply);
}

static bool parse_kill_filter(struct call *call, size_t at, struct selection *selection)
{
    if (at + 1 == call->argc)
        return call_fail(call, ERROR_SYNTAX);
    struct bytes name = call->argv[at];
    const struct bytes *value = &call->argv[at + 1];
    if (bytes_are_word(name, "id")) {
        selection->ids = call->scratch;
        selection->id_count = 1;
        return call_integer_within(call, at + 1, 1, INT64_MAX,
                                   "ERR client-id should be greater than 0", call->scratch);
    }
    if (bytes_are_word(name, "type"))
        return parse_type(call, *value, selection);
    if (bytes_are_word(name, "user")) {
        selection->has_user = true;
        selection->user = tenant_find(&call->server->tenants, *value);
        if (selection->user != TENANT_NONE &&
            (call_is_operators(call) || selection->user == selection->viewer))
            return true;
        reply_error(&call->reply, "ERR No such user '%.*s'", quoted_size(*value), value->data);
        return false;
    }
    if (bytes_are_word(name, "addr"))
        selection->peer = value;
    else if (bytes_are_word(name, "laddr"))
        selection->local = value;
    else if (bytes_are_word(name, "skipme") && bytes_are_word(*value, "yes"))
        selection->spared = call->session;
    else if (bytes_are_word(name, "skipme") && bytes_are_word(*value, "no"))
        selection->spared = NULL;
    else
        return call_fail(call, ERROR_SYNTAX);
    return true;
}

static int64_t kill_selected(struct call *call, struct selection *selection)
{
    int64_t count = 0;
    for (; select_next(call->server, selection) != NULL; count++) {
        struct server_core *core = &call->server->cores[selection->core];
        if (selection->session == call->session) {
            call->session->closing = true;
            continue;
        }
        selection->session->killed = true;
        if (!atomic_exchange(&core->has_killed, true))
            core->transport->ops->wake(core->transport);
    }
    return count;
}

static void run_client_kill(struct call *call)
{
    if (call->argc == 3) {
        if (kill_selected(call, &(struct selection){.viewer = call->session->tenant,
                                                    .peer = &call->argv[2]}) > 0)
            reply_ok(&call->reply);
        else
            call_fail(call, "ERR No such client");
        return;
    }
    struct selection selection = {.viewer = call->session->tenant, .spared = call->session};
    for (size_t at = 2; at < call->argc; at += 2) {
        if (!parse_kill_filter(call, at, &selection))
            return;
    }
    reply_integer(&call->reply, kill_selected(call, &selection));
}

#define OWN (COMMAND_SESSION | COMMAND_FAST)
#define OTHERS (COMMAND_SESSION | COMMAND_ALL_STORES)

static const struct command subcommand_rows[] = {
    {"client|id", run_client_id, 2, OWN, .syntax = "",
     .summary = "Returns this connection's number."},
    {"client|getname", run_client_getname, 2, OWN, .syntax = "",
     .summary = "Returns this connection's name."},
    {"client|setname", run_client_setname, 3, OWN, .syntax = "name",
     .summary = "Names this connection."},
    {"client|setinfo", run_client_setinfo, 4, OWN, .syntax = "LIB-NAME|LIB-VER value",
     .summary = "Records which library this connection comes from."},
    {"client|info", run_client_info, 2, OWN, .syntax = "", .summary = "Describes this connection."},
    {"client|list", run_client_list, -2, OTHERS, .syntax = "[TYPE type|ID id [id ...]]",
     .summary = "Describes connections, one on each line."},
    {"client|kill", run_client_kill, -3, OTHERS,
     .syntax = "ip:port|[ID id] [ADDR ip:port] [LADDR ip:port] [TYPE type] [USER user] "
               "[SKIPME yes|no]",
     .summary = "Closes the connections that pass every filter."},
    HELP_ROW("client"),
};

static const struct command_family subcommands =
    COMMAND_FAMILY("CLIENT", "connection", subcommand_rows);

static const struct command rows[] = {
    {"client", NULL, -2, .syntax = "subcommand", .summary = "Works on connections.",
     .subcommands = &subcommands},
};

const struct command_family client_commands = COMMAND_FAMILY("Connection", "connection", rows);
