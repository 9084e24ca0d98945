#include "control/ctl/cluster_text.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "api/json_field.h"

#define BAR_FULL "##############################"
#define BAR_WIDTH ((int)sizeof(BAR_FULL) - 1)
#define CLEAR_LINE "\r\033[K"

static const char *text_of(json_t *object, const char *field)
{
    return json_string_value(json_object_get(object, field)) ?: "-";
}

static int width_of(json_t *rows, const char *field)
{
    size_t width = strlen(field);
    for (size_t i = 0; i < json_array_size(rows); i++)
        width = MAX(width, strlen(text_of(json_array_get(rows, i), field)));
    return (int)width;
}

static void print_boxes(json_t *boxes)
{
    int name = width_of(boxes, "name");
    int address = width_of(boxes, "address");
    int domain = width_of(boxes, "domain");
    printf("\n%-*s  ROLE   STATE       %-*s  %-*s  VERSION   CAPACITY  SLOTS  PRIMARY\n", name,
           "NAME", address, "ADDRESS", domain, "DOMAIN");
    for (size_t i = 0; i < json_array_size(boxes); i++) {
        json_t *box = json_array_get(boxes, i);
        printf("%-*s  %-5s  %-10s  %-*s  %-*s  %s", name, text_of(box, "name"),
               text_of(box, "role"), text_of(box, "state"), address, text_of(box, "address"),
               domain, text_of(box, "domain"), text_of(box, "version"));
        if (strcmp(text_of(box, "role"), "node") == 0)
            printf("%*lld MB  %5lld  %7lld", 15 - (int)strlen(text_of(box, "version")),
                   field_integer(box, "capacity") >> 20, field_integer(box, "slots"),
                   field_integer(box, "primaries"));
        putchar('\n');
    }
}

void cluster_print_status(json_t *status)
{
    printf("Cluster %s: %s", text_of(status, "cluster"), text_of(status, "health"));
    json_int_t copies = field_integer(status, "copies");
    if (field_integer(status, "epoch") != 0)
        printf(", %lld cop%s of each slot, epoch %lld", copies, copies == 1 ? "y" : "ies",
               field_integer(status, "epoch"));
    if (json_is_string(json_object_get(status, "leader")))
        printf(", led by %s", text_of(status, "leader"));
    putchar('\n');
    json_int_t moving = field_integer(json_object_get(status, "slots"), "moving");
    if (moving > 0)
        printf("%lld slots are moving, with about %lld copies left to make.\n", moving,
               field_integer(status, "copies_left"));
    if (json_is_true(json_object_get(status, "paused")))
        puts("Balancing is paused, until shrikectl cluster rebalance.");
    json_t *problems = json_object_get(status, "problems");
    for (size_t i = 0; i < json_array_size(problems); i++)
        printf("  ! %s\n", json_string_value(json_array_get(problems, i)));
    print_boxes(json_object_get(status, "boxes"));
}

void cluster_print_forecast(json_t *forecast)
{
    printf("This would copy %lld slots. Nothing has been changed.\n",
           field_integer(forecast, "copies_to_make"));
    if (field_integer(forecast, "slots_emptied") > 0)
        printf("  ! %lld slots would lose their keys\n", field_integer(forecast, "slots_emptied"));
    json_t *nodes = json_object_get(forecast, "nodes");
    int name = width_of(nodes, "name");
    printf("\n%-*s  %14s  %14s\n", name, "NAME", "SLOTS", "PRIMARY");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        json_t *node = json_array_get(nodes, i);
        printf("%-*s  %5lld -> %5lld  %5lld -> %5lld\n", name, text_of(node, "name"),
               field_integer(node, "slots"), field_integer(node, "slots_after"),
               field_integer(node, "primaries"), field_integer(node, "primaries_after"));
    }
}

void progress_bar_draw(struct progress_bar *bar, uint64_t left)
{
    bar->total = MAX(bar->total, left);
    if (!bar->is_shown || bar->total == 0)
        return;
    uint64_t done = bar->total - left;
    fprintf(stderr, CLEAR_LINE "[%-*.*s] %3" PRIu64 "%%  %" PRIu64 " of %" PRIu64 " slots copied",
            BAR_WIDTH, (int)(done * BAR_WIDTH / bar->total), BAR_FULL, done * 100 / bar->total,
            done, bar->total);
}

void progress_bar_clear(const struct progress_bar *bar)
{
    if (bar->is_shown && bar->total != 0)
        fputs(CLEAR_LINE, stderr);
}
