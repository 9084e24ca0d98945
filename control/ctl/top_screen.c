#include "control/ctl/top_screen.h"

#include <curses.h>
#include <sys/param.h>
#include <wchar.h>

#include "api/json_field.h"
#include "base/bytes.h"
#include "base/compiler.h"
#include "control/common/figure.h"

#define GAP 2
#define LEAST_NAME_WIDTH 20
#define MAX_FINDINGS 3
#define MAX_TEXT 1024

// The first of a table takes the width that is left. The last ones go if that is too little.
struct column {
    const char *title;
    const char *field; // "" for the row itself, as a client
    int width;
    bool is_number;
    enum figure_unit unit;
};

#define NUMBER(title, field, unit)  \
    {                               \
        title, field, 9, true, unit \
    }
#define TEXT(heading, name, cells)      \
    {                                   \
        heading, name, .width = (cells) \
    }

static const struct column key_columns[] = {
    TEXT("KEY", "key", 0),
    NUMBER("REQUESTS", "requests", FIGURE_COUNT),
    NUMBER("SHARE", "share", FIGURE_SHARE),
    NUMBER("TRAFFIC", "bytes", FIGURE_BYTES),
    TEXT("TENANT", "tenant", 12),
    TEXT("MAIN CLIENT", "client", 32),
    {0},
};

static const struct column size_columns[] = {
    TEXT("KEY", "key", 0),
    NUMBER("SIZE", "bytes", FIGURE_BYTES),
    TEXT("TYPE", "type", 6),
    TEXT("TENANT", "tenant", 12),
    {0},
};

static const struct column client_columns[] = {
    TEXT("CLIENT", "", 0),
    NUMBER("REQUESTS", "requests", FIGURE_COUNT),
    NUMBER("SHARE", "share", FIGURE_SHARE),
    NUMBER("TRAFFIC", "bytes", FIGURE_BYTES),
    TEXT("TENANT", "tenant", 12),
    NUMBER("ERRORS", "errors", FIGURE_COUNT),
    {0},
};

static const struct column tenant_columns[] = {
    TEXT("TENANT", "name", 0),
    NUMBER("REQ/S", "requests_per_second", FIGURE_COUNT),
    NUMBER("SHARE", "share", FIGURE_SHARE),
    NUMBER("THROTTLED", "throttled", FIGURE_COUNT),
    NUMBER("P99", "p99_us", FIGURE_MICROS),
    NUMBER("MEMORY", "memory", FIGURE_BYTES),
    NUMBER("HIT RATE", "hit_rate", FIGURE_SHARE),
    NUMBER("KEYS", "keys", FIGURE_COUNT),
    NUMBER("CLIENTS", "connections", FIGURE_COUNT),
    {0},
};

// Writes within `width` cells, and ends text that was cut with '>'. What the locale cannot show is
// escaped, as the daemon escapes other bytes.
static void put_text(int line, int start, int width, const char *text)
{
    int end = MIN(start + width, COLS);
    if (move(line, start) == ERR)
        return;
    for (int at = start; *text != '\0';) {
        wchar_t character;
        size_t length = mbrtowc(&character, text, strlen(text), &(mbstate_t){0});
        int cells = length <= MB_LEN_MAX ? wcwidth(character) : -1;
        char shown[MB_LEN_MAX + 1];
        if (cells < 0) {
            length = 1;
            cells = snprintf(shown, sizeof(shown), "\\x%02x", (unsigned char)*text);
        } else {
            snprintf(shown, sizeof(shown), "%.*s", (int)length, text);
        }
        text += length;
        at += cells;
        if (at + (*text != '\0') > end) {
            addch('>');
            return;
        }
        addstr(shown);
    }
}

static void cell_format(const struct column *column, const json_t *row, char text[MAX_TEXT])
{
    const json_t *value = column->field[0] != '\0' ? json_object_get(row, column->field) : row;
    bool is_cut = column->width == 0 && json_is_true(json_object_get(row, "truncated"));
    if (column->is_number)
        snprintf(text, MAX_TEXT, "%*s", column->width,
                 figure_of(row, column->field, column->unit).text);
    else if (json_is_object(value))
        snprintf(text, MAX_TEXT, "%s %s", field_text(value, "address"), field_text(value, "name"));
    else
        snprintf(text, MAX_TEXT, "%s%s", field_text(row, column->field), is_cut ? "..." : "");
}

// Returns the next free line.
static int draw_table(int line, const struct column *columns, const json_t *rows, int row_count)
{
    int first_width = COLS;
    int count = 1;
    for (; columns[count].title != NULL; count++) {
        if (first_width - GAP - columns[count].width < LEAST_NAME_WIDTH)
            break;
        first_width -= GAP + columns[count].width;
    }
    for (int row = -1; row < row_count; row++, line++) {
        for (int i = 0, at = 0; i < count; i++) {
            const struct column *column = &columns[i];
            int width = i == 0 ? first_width : column->width;
            char text[MAX_TEXT];
            if (row < 0)
                snprintf(text, sizeof(text), "%*s", column->is_number ? width : 0, column->title);
            else
                cell_format(column, json_array_get(rows, row), text);
            put_text(line, at, width, text);
            at += width + GAP;
        }
        if (row < 0)
            mvchgat(line, 0, -1, A_REVERSE, 0, NULL);
    }
    return line;
}

static void draw_summary(const json_t *report)
{
    char text[MAX_TEXT];
    const char *tenant = field_text(report, "tenant");
    snprintf(text, sizeof(text), "Shrike  %s  last %s s%s%s",
             figure_clock(field_integer(report, "to")).text,
             figure_of(report, "seconds", FIGURE_COUNT).text, tenant[0] ? "  tenant " : "", tenant);
    attron(A_BOLD);
    put_text(0, 0, COLS, text);
    attroff(A_BOLD);

    const json_t *latency = json_object_get(report, "latency");
    snprintf(text, sizeof(text), "%s requests/s (peak %s)  p50 %s  p99 %s  hit rate %s",
             figure_of(report, "requests_per_second", FIGURE_COUNT).text,
             figure_of(report, "peak_per_second", FIGURE_COUNT).text,
             figure_of(latency, "p50_us", FIGURE_MICROS).text,
             figure_of(latency, "p99_us", FIGURE_MICROS).text,
             figure_of(report, "hit_rate", FIGURE_SHARE).text);
    put_text(1, 0, COLS, text);
    snprintf(text, sizeof(text), "%s unique keys  %s evictions  %s errors  %s throttled",
             figure_of(report, "unique_keys", FIGURE_COUNT).text,
             figure_of(report, "evictions", FIGURE_COUNT).text,
             figure_of(report, "errors", FIGURE_COUNT).text,
             figure_of(report, "throttled", FIGURE_COUNT).text);
    put_text(2, 0, COLS, text);
}

static int draw_findings(int line, const json_t *findings)
{
    attron(A_BOLD);
    for (size_t i = 0, shown = 0; i < json_array_size(findings) && shown < MAX_FINDINGS; i++) {
        const json_t *finding = json_array_get(findings, i);
        if (json_is_true(json_object_get(finding, "active"))) {
            mvaddstr(line, 0, "! ");
            put_text(line++, 2, COLS, field_text(finding, "text"));
            shown++;
        }
    }
    attroff(A_BOLD);
    return line;
}

void top_screen_draw(const json_t *report, enum top_ranking ranking, const char *trouble)
{
    static const char *const lists[] = {"top_keys", "top_keys_by_bytes", "largest_keys"};
    static const char *const names[] = {"requests", "traffic", "size"};
    erase();
    draw_summary(report);
    int line = draw_findings(3, json_object_get(report, "findings"));

    // Each table has a blank line and a heading. Keys get the rows that the others do not need.
    const json_t *keys = json_object_get(report, lists[ranking]);
    const json_t *clients = json_object_get(report, "top_clients");
    const json_t *tenants = json_object_get(report, "tenants");
    int room = MAX(LINES - 1 - line - 3 * 2, 0);
    int tenant_rows = MIN((int)json_array_size(tenants), room / 4);
    int client_rows = MIN((int)json_array_size(clients), (room - tenant_rows) / 3);
    int key_rows = room - tenant_rows - client_rows;
    line = draw_table(line + 1, ranking == TOP_BY_SIZE ? size_columns : key_columns, keys,
                      MIN((int)json_array_size(keys), key_rows));
    line = draw_table(line + 1, client_columns, clients, client_rows);
    draw_table(line + 1, tenant_columns, tenants, tenant_rows);

    char text[MAX_TEXT];
    if (trouble != NULL)
        snprintf(text, sizeof(text), "No contact, still trying: %s", trouble);
    else
        snprintf(text, sizeof(text), "Keys by %s.  r requests  t traffic  s size  q quit",
                 names[ranking]);
    move(LINES - 1, 0);
    clrtoeol();
    attrset(trouble != NULL ? A_BOLD | A_REVERSE : A_NORMAL);
    put_text(LINES - 1, 0, COLS, text);
    attrset(A_NORMAL);
    refresh();
}
