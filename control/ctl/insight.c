// shrikectl insight: a report of the recent traffic, laid out for a terminal.
#include "control/insight/insight.h"
#include "control/common/figure.h"
#include "control/ctl/commands.h"

#define MOST_COLUMNS 10
#define CELL_SIZE 1024
#define LINE_WIDTH 100

enum cell_kind {
    CELL_COUNT = FIGURE_COUNT,
    CELL_BYTES = FIGURE_BYTES,
    CELL_MICROS = FIGURE_MICROS,
    CELL_SHARE = FIGURE_SHARE,
    CELL_TEXT,
    CELL_KEY,
    CELL_CLIENT, // with no field, the row itself
};

struct column {
    const char *title;
    const char *field;
    enum cell_kind kind;
};

// Users' text comes last, since it is the longest and may not be one column a byte.
struct table {
    const char *title;
    const char *list;
    struct column columns[MOST_COLUMNS + 1];
};

static const struct table tables[] = {
    {"Top keys",
     "top_keys",
     {{"REQUESTS", "requests", CELL_COUNT},
      {"SHARE", "share", CELL_SHARE},
      {"TENANT", "tenant", CELL_TEXT},
      {"NODE", "node", CELL_TEXT},
      {"BUSIEST CLIENT", "client", CELL_CLIENT},
      {"KEY", "key", CELL_KEY}}},
    {"Top keys by bytes",
     "top_keys_by_bytes",
     {{"BYTES", "bytes", CELL_BYTES},
      {"SHARE", "byte_share", CELL_SHARE},
      {"TENANT", "tenant", CELL_TEXT},
      {"NODE", "node", CELL_TEXT},
      {"BUSIEST CLIENT", "client", CELL_CLIENT},
      {"KEY", "key", CELL_KEY}}},
    {"Top clients",
     "top_clients",
     {{"REQUESTS", "requests", CELL_COUNT},
      {"SHARE", "share", CELL_SHARE},
      {"BYTES", "bytes", CELL_BYTES},
      {"ERRORS", "errors", CELL_COUNT},
      {"TENANT", "tenant", CELL_TEXT},
      {"CLIENT", NULL, CELL_CLIENT}}},
    {"Largest keys",
     "largest_keys",
     {{"SIZE", "bytes", CELL_BYTES},
      {"TYPE", "type", CELL_TEXT},
      {"TENANT", "tenant", CELL_TEXT},
      {"NODE", "node", CELL_TEXT},
      {"KEY", "key", CELL_KEY}}},
    {"Largest replies",
     "largest_replies",
     {{"SIZE", "bytes", CELL_BYTES},
      {"COMMAND", "command", CELL_TEXT},
      {"TENANT", "tenant", CELL_TEXT},
      {"CLIENT", "client", CELL_CLIENT},
      {"KEY", "key", CELL_KEY}}},
    {"Tenants",
     "tenants",
     {{"TENANT", "name", CELL_TEXT},
      {"REQUESTS", "requests", CELL_COUNT},
      {"SHARE", "share", CELL_SHARE},
      {"HIT RATE", "hit_rate", CELL_SHARE},
      {"P99", "p99_us", CELL_MICROS},
      {"ERRORS", "errors", CELL_COUNT},
      {"THROTTLED", "throttled", CELL_COUNT},
      {"EVICTIONS", "evictions", CELL_COUNT},
      {"KEYS", "keys", CELL_COUNT},
      {"MEMORY", "memory", CELL_BYTES}}},
    {"Nodes",
     "nodes",
     {{"NODE", "name", CELL_TEXT},
      {"KEY USES", "key_uses", CELL_COUNT},
      {"SHARE", "share", CELL_SHARE},
      {"HIT RATE", "hit_rate", CELL_SHARE},
      {"P99", "p99_us", CELL_MICROS},
      {"KEYS", "keys", CELL_COUNT},
      {"MEMORY", "memory", CELL_BYTES},
      {"SLOTS LED", "slots", CELL_COUNT},
      {"SLOTS COPIED", "replica_slots", CELL_COUNT}}},
    {"Proxies",
     "proxies",
     {{"PROXY", "name", CELL_TEXT},
      {"REQUESTS", "requests", CELL_COUNT},
      {"SHARE", "share", CELL_SHARE},
      {"P99", "p99_us", CELL_MICROS},
      {"ERRORS", "errors", CELL_COUNT},
      {"CONNECTIONS", "connections", CELL_COUNT}}},
};

static void write_client(char cell[CELL_SIZE], const json_t *client, const json_t *key)
{
    const char *name = field_text(client, "name");
    int length = snprintf(cell, CELL_SIZE, name[0] != '\0' ? "%s (%s)" : "%s%s",
                          json_is_object(client) ? field_text(client, "address") : "-", name);
    double sent = field_number(client, "requests");
    double all = field_number(key, "requests");
    if (sent > 0 && all > 0 && length < CELL_SIZE)
        snprintf(cell + length, CELL_SIZE - length, ", %.0f%%", 100 * sent / all);
}

static void write_cell(char cell[CELL_SIZE], const json_t *row, const struct column *column)
{
    if (row == NULL)
        snprintf(cell, CELL_SIZE, "%s", column->title);
    else if (column->kind == CELL_CLIENT && column->field == NULL)
        write_client(cell, row, NULL);
    else if (column->kind == CELL_CLIENT)
        write_client(cell, json_object_get(row, column->field), row);
    else if (column->kind == CELL_KEY)
        snprintf(cell, CELL_SIZE, "%s%s", field_text(row, column->field),
                 json_is_true(json_object_get(row, "truncated")) ? "..." : "");
    else if (column->kind == CELL_TEXT && json_is_string(json_object_get(row, column->field)))
        snprintf(cell, CELL_SIZE, "%s", field_text(row, column->field));
    else
        snprintf(cell, CELL_SIZE, "%s",
                 figure_of(row, column->field, (enum figure_unit)column->kind).text);
}

// Row 0 is the titles.
static const json_t *row_at(const json_t *rows, size_t row)
{
    return row > 0 ? json_array_get(rows, row - 1) : NULL;
}

static void print_table(const struct table *table, const json_t *rows, size_t most)
{
    size_t count = json_array_size(rows) < most ? json_array_size(rows) : most;
    if (count == 0)
        return;
    char cell[CELL_SIZE];
    int widths[MOST_COLUMNS] = {0}; // 0 for a field that the rows lack
    for (size_t i = 0; table->columns[i].title != NULL; i++) {
        const struct column *column = &table->columns[i];
        if (column->field != NULL && json_object_get(row_at(rows, 1), column->field) == NULL)
            continue;
        for (size_t row = 0; row <= count; row++) {
            write_cell(cell, row_at(rows, row), column);
            widths[i] = (int)strlen(cell) > widths[i] ? (int)strlen(cell) : widths[i];
        }
    }
    printf("\n%s\n", table->title);
    for (size_t row = 0; row <= count; row++) {
        for (size_t i = 0; table->columns[i].title != NULL; i++) {
            const struct column *column = &table->columns[i];
            int left = column[1].title != NULL ? -widths[i] : 0;
            write_cell(cell, row_at(rows, row), column);
            if (widths[i] > 0)
                printf("  %*s", column->kind < CELL_TEXT ? widths[i] : left, cell);
        }
        putchar('\n');
    }
    if (count < json_array_size(rows))
        printf("  and %zu more\n", json_array_size(rows) - count);
}

static struct figure clock_of(const json_t *object, const char *field)
{
    return figure_clock(field_integer(object, field));
}

// Breaks lines between words.
static void print_wrapped(const char *text)
{
    while (strlen(text) > LINE_WIDTH) {
        const char *end = memrchr(text, ' ', LINE_WIDTH);
        if (end == NULL && (end = strchr(text, ' ')) == NULL)
            break;
        printf("    %.*s\n", (int)(end - text), text);
        text = end + 1;
    }
    printf("    %s\n", text);
}

static void print_findings(const json_t *findings)
{
    printf(json_array_size(findings) > 0 ? "\nFindings\n" : "\nNo findings.\n");
    size_t i;
    const json_t *finding;
    json_array_foreach(findings, i, finding)
    {
        const char *member = field_text(finding, "member");
        bool is_active = json_is_true(json_object_get(finding, "active"));
        printf("  %s to %s%s%s\n", clock_of(finding, "since").text,
               is_active ? "now" : clock_of(finding, "until").text,
               member[0] != '\0' ? ", on " : "", member);
        print_wrapped(field_text(finding, "text"));
    }
}

#define COUNT(field) figure_of(report, field, FIGURE_COUNT).text
#define SIZE(field) figure_of(report, field, FIGURE_BYTES).text
#define LATENCY(field) figure_of(json_object_get(report, "latency"), field, FIGURE_MICROS).text

static void print_overview(const json_t *report)
{
    const char *tenant = field_text(report, "tenant");
    bool is_cluster = json_object_get(report, "map") != NULL;
    printf("%s%s, from %s to %s (%lld s)\n\n",
           tenant[0] != '\0' ? "Tenant "
           : is_cluster      ? "The cluster"
                             : "This box",
           tenant, clock_of(report, "from").text, clock_of(report, "to").text,
           field_integer(report, "seconds"));
    printf("  Requests     %s, %s a second", COUNT("requests"), COUNT("requests_per_second"));
    if (!is_cluster)
        printf(", and %s a second at the peak", COUNT("peak_per_second"));
    printf("\n  Outcomes     hit rate %s, %s errors, %s throttled, %s evictions\n",
           figure_of(report, "hit_rate", FIGURE_SHARE).text, COUNT("errors"), COUNT("throttled"),
           COUNT("evictions"));
    printf("  Traffic      %s in, %s out, %s unique keys\n", SIZE("bytes_in"), SIZE("bytes_out"),
           COUNT("unique_keys"));
    printf("  Latency      p50 %s, p99 %s, p99.9 %s, longest %s\n", LATENCY("p50_us"),
           LATENCY("p99_us"), LATENCY("p999_us"), LATENCY("max_us"));
    printf("  Connections  %s opened, %s refused\n", COUNT("connections_opened"),
           COUNT("connections_refused"));
    if (json_is_number(json_object_get(report, "skew")))
        printf("  Skew         the busiest node has %s times the mean load, under map %lld\n",
               COUNT("skew"), field_integer(report, "epoch"));
    size_t i;
    const json_t *name;
    json_array_foreach(json_object_get(report, "missing"), i, name) printf(
        "  Missing      %s did not answer, so its part is not counted\n", json_string_value(name));
}

static enum ctl_exit run_insight(struct ctl *ctl, int argc, char **argv)
{
    static const struct option options[] = {
        {"seconds", required_argument, NULL, 's'},
        {"tenant", required_argument, NULL, 't'},
        {"top", required_argument, NULL, 'n'},
        {"cluster", no_argument, NULL, 'c'},
        {0},
    };
    uint64_t seconds = INSIGHT_DEFAULT_WINDOW;
    uint64_t top = INSIGHT_DEFAULT_TOP;
    const char *tenant = NULL;
    const char *op = "insight";
    for (int option; (option = ctl_option(ctl, argc, argv, "", options)) != -1;) {
        tenant = option == 't' ? optarg : tenant;
        op = option == 'c' ? "insight.cluster" : op;
        if (option == '?' ||
            (option == 's' && !ctl_number(ctl, "--seconds", 1, INSIGHT_MAX_WINDOW, &seconds)) ||
            (option == 'n' && !ctl_number(ctl, "--top", 1, INSIGHT_MAX_TOP, &top)))
            return CTL_USAGE;
    }
    if (optind < argc)
        return ctl_fail(ctl, CTL_USAGE, "unexpected '%s'", argv[optind]);
    json_t *request =
        json_pack("{s:s, s:i, s:i, s:o*}", "op", op, "seconds", (int)seconds, "top", (int)top,
                  "tenant", tenant != NULL ? json_safe_text(bytes_of_text(tenant)) : NULL);
    if (ctl->json)
        return ctl_show(ctl, request, NULL);
    enum ctl_exit code = ctl_ask(ctl, request);
    if (code != CTL_OK)
        return code;
    print_overview(ctl->reply.body);
    print_findings(json_object_get(ctl->reply.body, "findings"));
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        print_table(&tables[i], json_object_get(ctl->reply.body, tables[i].list), top);
    return CTL_OK;
}

const struct ctl_command insight_command = {
    "insight", "Reports who sent what: findings, top keys and clients, and latency.",
    "Usage: shrikectl insight [OPTIONS]\n\n"
    "Every command counts. The report is up to a second old.\n\n"
    "  --seconds SECONDS   The window, up to 3600. Default: 60.\n"
    "  --tenant NAME       Report only on this tenant.\n"
    "  --top COUNT         The length of each list, up to 100. Default: 10.\n"
    "  --cluster           Merge every proxy and node of the cluster.\n",
    run_insight};
