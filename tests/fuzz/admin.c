// What the dataplane and the daemon read: admin messages, what those carry, and the config file.
// An input's first byte picks the reader.
#include <stdlib.h>

#include "admin/ops.h"
#include "api/cluster_encoding.h"
#include "api/configuration.h"
#include "api/tenant_fields.h"
#include "control/config/edit.h"
#include "control/insight/cluster_report.h"
#include "control/insight/detect.h"
#include "drivers/driver.h"
#include "engine/tenancy.h"
#include "tests/fuzz/rig.h"

#define HASH                                                \
    "$argon2id$v=19$m=7168,t=5,p=1$YkXOaf2KKaLLphgj4wAtPA$" \
    "Xg6zYmi4f2nnyga8JBmX8OJU3oSvK5BL6X6WdQjT3yU"
#define NOW_MS INT64_C(1700000000000)
#define TRAFFIC "set a 1\nget a\nrpush l 1 2\nlrange l 0 -1\nincr l\n"

enum reader {
    READ_STREAM,
    READ_REQUEST,        // JSON as a field, and the attachment
    READ_TENANT_REQUEST, // the same, and the attachment is the start of a struct tenant_list
    READ_MAP,            // its start as a field, and a plan that repeats
    READ_REPORT,
    READ_TENANTS,
    READ_SUMMARY,
    READ_CONFIG,
    READER_COUNT,
};

static struct {
    struct rig rig;
    struct caller client;
    struct driver driver;
    struct admin admin;
    struct settings settings;
    struct cluster_map maps[2];
    struct tenant_list tenants[2];
    struct configuration configuration;
    struct seed seed;
    struct failure failure;
} state;

static void fill_report(void *replica, struct cluster_report *report)
{
    replica_report(replica, report);
}

// Leaves the reply's attachment in the seed.
static void serve(struct message request)
{
    struct admin_call call = {&state.admin, request, json_object(), .attachment_room = 4 << 20};
    bool is_done = admin_dispatch(&call);
    struct message reply = {is_done ? json_incref(call.reply) : message_failure(call.failure.text),
                            {call.attachment, call.attachment_size}};
    CHECK(is_done || message_error(&reply) != NULL);
    char *head = message_write_head(&reply, &(size_t){0}, &state.failure);
    CHECK(head != NULL);
    state.seed.length = 0;
    if (call.attachment != NULL && call.attachment_size < sizeof(state.seed.data))
        seed_add(&state.seed, call.attachment, call.attachment_size);
    free(head);
    free(call.attachment);
    json_decref(reply.body);
    json_decref(call.reply);
    json_decref(request.body);
    rig_send(&state.rig, &state.client, state.rig.boxes, BYTES(TRAFFIC));
    rig_settle(&state.rig);
}

static void read_stream(struct bytes input)
{
    struct message_reader reader = {0};
    enum message_progress progress = MESSAGE_PARTIAL;
    while (input.length > 0 && progress != MESSAGE_INVALID) {
        size_t room;
        char *space = message_reader_space(&reader, &room);
        struct bytes piece = input_bytes(&input, MIN(room, 7));
        memcpy(space, piece.data, piece.length);
        struct message request;
        progress = message_reader_advance(&reader, piece.length, &request, &state.failure);
        if (progress == MESSAGE_WHOLE) {
            serve(request);
            message_reader_reset(&reader);
        }
    }
    message_reader_reset(&reader);
}

static void read_request(struct bytes input, bool has_tenants)
{
    json_t *body = message_read_body(input_field(&input), &state.failure);
    if (body == NULL)
        return;
    struct bytes attachment = bytes_isolate(input);
    if (has_tenants)
        input_fill(&input, state.tenants, sizeof(*state.tenants));
    serve((struct message){
        body, has_tenants ? (struct bytes){(const char *)state.tenants, sizeof(*state.tenants)}
                          : attachment});
    free((char *)attachment.data);
}

// A map that decodes must encode again, and a node must be able to take it.
static void read_map(struct bytes input)
{
    struct bytes start = input_field(&input);
    struct bytes plan = input_bytes(&input, 12);
    size_t count = SLOT_COUNT - input_byte(&input);
    size_t length = start.length + count * plan.length;
    char *bytes = malloc(length);
    CHECK(bytes != NULL);
    memcpy(bytes, start.data, start.length);
    for (size_t at = start.length; at < length; at += plan.length)
        memcpy(bytes + at, plan.data, plan.length);
    if (cluster_map_decode((struct bytes){bytes, length}, &state.maps[0], &state.failure)) {
        struct bytes encoded = cluster_map_encode(&state.maps[0]);
        CHECK(cluster_map_decode(encoded, &state.maps[1], &state.failure));
        free((char *)encoded.data);
        struct box *box = &state.rig.boxes[1];
        box_start(box);
        state.maps[1].members[0].incarnation = box->membership->incarnation;
        for (size_t i = 0; i < state.maps[1].member_count; i++)
            state.maps[1].members[i].endpoint = wire_endpoint(i % RIG_BOXES);
        box_take_map(box, &state.maps[1]);
        rig_settle(&state.rig);
        free(box_report(box));
        box_crash(box, true);
    }
    free(bytes);
}

static void read_report(struct bytes input)
{
    struct node_report *report = node_report_decode(input, &state.failure);
    if (report == NULL)
        return;
    struct bytes encoded = node_report_encode(report);
    struct node_report *again = node_report_decode(encoded, &state.failure);
    CHECK(again != NULL && node_report_progress(again, 1) == node_report_progress(report, 1));
    free(again);
    free((char *)encoded.data);
    free(report);
}

// A stored list, and a change to it. What comes of them must be fit to store and to run.
static void read_tenants(struct bytes input)
{
    json_t *stored = message_read_body(input_field(&input), &state.failure);
    json_t *change = message_read_body(input, &state.failure);
    if (stored != NULL && tenant_list_from_json(&state.tenants[0], stored, &state.failure)) {
        if (change != NULL)
            tenant_list_change(&state.tenants[0], change, &state.failure);
        json_t *again = tenant_list_to_json(&state.tenants[0]);
        CHECK(tenant_list_from_json(&state.tenants[1], again, &state.failure));
        json_decref(again);
    }
    json_decref(stored);
    json_decref(change);
}

static void print_report(json_t *report)
{
    char *text = json_dumps(report, 0);
    CHECK(text != NULL);
    free(text);
    json_decref(report);
}

static void read_summary(struct bytes input)
{
    struct ledger *ledger = ledger_create();
    for (int64_t ago_ms = 3000; ago_ms > 0; ago_ms -= 1000) {
        ledger_add(ledger, NOW_MS - ago_ms, NOW_MS - ago_ms + 1000, input);
        detect_findings(ledger);
    }
    ledger_set_largest(ledger, 0, input);
    struct insight_query query = {
        5, 3, ledger->tenant_count > 0 && input.length % 2 == 0 ? ledger->tenants[0]->name : NULL};
    print_report(report_window(ledger, &query, NOW_MS));
    print_report(report_history(ledger, &query, NOW_MS));
    print_report(report_totals(ledger, NOW_MS));
    struct summary own = cluster_report_part(ledger, &query, ROLE_NODE, NOW_MS);
    const struct box_summary parts[] = {
        {"a", ROLE_NODE, input}, {"b", ROLE_NODE, summary_bytes(own)}, {"c", ROLE_PROXY, input}};
    json_t *merged = cluster_report_merge(parts, COUNT_OF(parts),
                                          membership_map(state.admin.membership), &query);
    if (merged != NULL)
        print_report(merged);
    free(own.data);
    ledger_destroy(ledger);
}

// A file that is read must still be read after an edit, which must have taken.
static void read_config(struct bytes input)
{
    struct configuration *configuration = &state.configuration;
    if (!configuration_parse(configuration, "file", input, &state.failure))
        return;
    json_decref(configuration_describe(configuration));
    struct bytes text = bytes_isolate(input);
    CHECK(config_text_set(&text, "file", NULL, "timeout", "77", &state.failure));
    unsigned count = configuration->tenants.count;
    if (count > 0) {
        const char *name = configuration->tenants.tenants[0].name;
        CHECK(config_text_set(&text, "file", name, "rate", "5", &state.failure));
        CHECK(config_text_remove_tenant(&text, "file", name, &state.failure));
    }
    CHECK(configuration_parse(configuration, "file", text, &state.failure));
    CHECK(configuration->settings.timeout == 77 &&
          configuration->tenants.count == count - (count > 0));
    free((char *)text.data);
}

// Undoes what requests have changed.
static void restore_node(void)
{
    *state.admin.settings = state.settings;
    state.tenants[0].count = 0;
    if (state.admin.engine->server.tenants.count > 0)
        engine_apply_tenants(state.admin.engine, &state.tenants[0]);
    rig_hang_up(&state.rig, &state.client);
}

void target_run(struct bytes input)
{
    enum reader reader = input_byte(&input) % READER_COUNT;
    input = bytes_isolate(input);
    static void (*const readers[])(struct bytes input) = {
        [READ_STREAM] = read_stream,   [READ_MAP] = read_map,         [READ_REPORT] = read_report,
        [READ_TENANTS] = read_tenants, [READ_SUMMARY] = read_summary, [READ_CONFIG] = read_config};
    if (readers[reader] != NULL)
        readers[reader](input);
    else
        read_request(input, reader == READ_TENANT_REQUEST);
    restore_node();
    free((char *)input.data);
}

static void seed_with(enum reader reader, struct bytes field, struct bytes rest)
{
    static struct seed seed;
    seed_add_byte(&seed, reader);
    if (field.length > 0)
        seed_add_field(&seed, field);
    seed_add(&seed, rest.data, rest.length);
    seed_finish(&seed);
}

static void seed_op(const char *op)
{
    struct message request = {json_pack("{s:s, s:s, s:i, s:i, s:s, s:s, s:{s:s}}", "op", op, "name",
                                        "a", "listener", 1, "core", 0, "client", "127.0.0.1:1",
                                        "tenant", "", "settings", "timeout", "5"),
                              BYTES("")};
    struct bytes head;
    head.data = message_write_head(&request, &head.length, &state.failure);
    seed_with(READ_STREAM, BYTES(""), head);
    seed_with(READ_REQUEST, bytes_after(head, MESSAGE_HEADER_SIZE), BYTES("*"));
    state.tenants[0] =
        (struct tenant_list){2, {{"a", HASH, .memory = 1 << 20}, {"b", HASH, .rate = 9}}};
    seed_with(
        READ_TENANT_REQUEST, bytes_after(head, MESSAGE_HEADER_SIZE),
        (struct bytes){(const char *)state.tenants, offsetof(struct tenant_list, tenants[2])});
    free((char *)head.data);
    json_decref(request.body);
}

static void seed_summaries(void)
{
    static struct seed all;
    for (unsigned kind = 0; kind < SUMMARY_KIND_COUNT; kind++) {
        struct summary_writer writer = {all.data, all.length, sizeof(all.data)};
        summary_write(&writer, &(struct summary_record){
                                   kind,
                                   BYTES("a"),
                                   {kind == SUMMARY_NOTE ? BYTES("{}") : BYTES("key"),
                                    BYTES("10.0.0.1:1"), BYTES("me"), BYTES("get")},
                                   {900000, 800000, 7, 600000, 0, 4000, 300, 20, 10, 50000, 70}});
        all.length = writer.length;
    }
    seed_with(READ_SUMMARY, BYTES(""), (struct bytes){all.data, all.length});
    static const char *const ops[] = {"insight.seal", "insight.collect"};
    all.length = 0;
    for (size_t i = 0; i < 2 * COUNT_OF(ops); i++) {
        serve((struct message){.body = json_pack("{s:s}", "op", ops[i % COUNT_OF(ops)])});
        seed_add(&all, state.seed.data, state.seed.length);
    }
    seed_with(READ_SUMMARY, BYTES(""), (struct bytes){all.data, all.length});
}

static void seed_all(void)
{
#define SEED_OP(op, function) seed_op(op);
    ADMIN_OPS(SEED_OP)
#undef SEED_OP
    seed_summaries();
    // The gauges of a tenant whose name is not text.
    seed_with(READ_SUMMARY, BYTES(""), BYTES("\1\0\2\xff\xff\0\0\0\0\0\0\0\0\0\0\0"));
    seed_with(READ_MAP,
              BYTES("SHRM\1\2lineage!\2first...\4\177\0\0\1\1\1asecond..\4\177\0\0\2\1\1b"),
              BYTES("\1\0\1\0\1"));
    seed_with(READ_REPORT, BYTES(""), BYTES("SHRR\1first...\2\1\2second..\7\3\6"));
    seed_with(READ_TENANTS, BYTES("{\"a\":{\"password-hash\":\"" HASH "\",\"memory\":\"9mb\"}}"),
              BYTES("{\"action\":\"set\",\"name\":\"a\",\"fields\":{\"rate\":\"5\"}}"));
    seed_with(READ_CONFIG, BYTES(""),
              BYTES("\xef\xbb\xbf# c\r\n[shrike]\r\nport: \"1\" ; c\n[tenant a]\nmemory = 1.5 GB\n"
                    "password-hash = " HASH "\nread-only = yes\ngeneration = 3"));
    for (size_t i = 0; setting_at(i) != NULL; i++) {
        char value[SETTINGS_MAX_VALUE];
        char line[2 * SETTINGS_MAX_VALUE];
        setting_format(setting_at(i), &state.settings, value);
        snprintf(line, sizeof(line), "%s = %s\n", setting_name(setting_at(i)), value);
        seed_with(READ_CONFIG, BYTES(""), bytes_of_text(line));
    }
}

void target_start(void)
{
    static char name[] = "shrike";
    static char *argv[] = {name, NULL};
    rig_start(&state.rig);
    struct box *box = state.rig.boxes;
    state.rig.boxes[1].core_count = 1;
    box_start(box);
    box_start(box + 1);
    map_make(state.maps, box, box + 1, &(struct slot_set){0});
    box_crash(box + 1, true);
    box_take_map(box, state.maps);
    state.settings = box->settings;
    state.driver.endpoint = wire_endpoint(box->host);
    state.admin = (struct admin){&box->settings,
                                 box->engine,
                                 &state.driver,
                                 box->membership,
                                 .fill_report = fill_report,
                                 .reporter = box->replica,
                                 .argv = argv,
                                 .started = json_object()};
    seed_all();
}
