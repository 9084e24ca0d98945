// shrikectl cluster: sends a wish to the daemon, and follows the cluster until it has settled.
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/decimal.h"
#include "control/ctl/cluster_text.h"
#include "control/ctl/commands.h"

#define POLL_US 50000
#define JOIN_NS (10 * NS_PER_SECOND)
// Longer than an election or a failover takes.
#define STUCK_NS (15 * NS_PER_SECOND)

enum operands {
    TAKES_NOTHING,
    TAKES_NAMES,
    TAKES_COUNT,
};

struct action {
    const char *name;
    enum operands operands;
    const char *options; // the letters of those that it takes
};

struct order {
    const struct action *action;
    json_t *request;
    bool is_dry;
    bool waits;
    uint64_t timeout_ns; // 0 for none
};

static const struct action actions[] = {
    {"status", TAKES_NOTHING, ""},       {"add", TAKES_NAMES, "anwt"},
    {"drain", TAKES_NAMES, "fnwt"},      {"remove", TAKES_NAMES, "fnwt"},
    {"rebalance", TAKES_NOTHING, "nwt"}, {"pause", TAKES_NOTHING, ""},
    {"copies", TAKES_COUNT, "fnwt"},
};

static const struct option options[] = {
    {"all", no_argument, NULL, 'a'},           {"force", no_argument, NULL, 'f'},
    {"dry-run", no_argument, NULL, 'n'},       {"no-wait", no_argument, NULL, 'w'},
    {"timeout", required_argument, NULL, 't'}, {0},
};

static bool is_action(const struct order *order, const char *name)
{
    return strcmp(order->action->name, name) == 0;
}

static enum ctl_exit read_options(struct ctl *ctl, int argc, char **argv, struct order *order)
{
    for (int letter; (letter = ctl_option(ctl, argc, argv, "", options)) != -1;) {
        if (letter == '?')
            return CTL_USAGE;
        const struct option *option = options;
        while (option->val != letter)
            option++;
        if (strchr(order->action->options, letter) == NULL)
            return ctl_fail(ctl, CTL_USAGE, "cluster %s takes no --%s", order->action->name,
                            option->name);
        uint64_t seconds = 0;
        if (letter == 't' && !ctl_number(ctl, "--timeout", 1, INT32_MAX, &seconds))
            return CTL_USAGE;
        if (letter == 't')
            order->timeout_ns = seconds * NS_PER_SECOND;
        else if (letter == 'w')
            order->waits = false;
        else
            json_object_set_new(order->request, letter == 'n' ? "dry_run" : option->name,
                                json_true());
        order->is_dry |= letter == 'n';
    }
    return CTL_OK;
}

static enum ctl_exit read_operands(struct ctl *ctl, int count, char **words, struct order *order)
{
    int64_t copies = 0;
    switch (order->action->operands) {
    case TAKES_NOTHING:
        return count == 0 ? CTL_OK : ctl_fail(ctl, CTL_USAGE, "unexpected '%s'", words[0]);
    case TAKES_COUNT:
        if (count != 1 || !decimal_parse(bytes_of_text(words[0]), &copies))
            return ctl_fail(ctl, CTL_USAGE, "cluster copies takes one number: 1, 2 or 3");
        json_object_set_new(order->request, "copies", json_integer(copies));
        return CTL_OK;
    case TAKES_NAMES:
        break;
    }
    if (count == 0 && json_object_get(order->request, "all") == NULL)
        return ctl_fail(ctl, CTL_USAGE, "name the nodes to %s%s", order->action->name,
                        is_action(order, "add") ? ", or use --all" : "");
    json_t *names = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(names, json_safe_text(bytes_of_text(words[i])));
    json_object_set_new(order->request, "names", names);
    return CTL_OK;
}

static json_t *status_request(void)
{
    return json_pack("{s:s}", "op", "cluster-status");
}

// Nodes that were started a moment ago may not have reached etcd yet.
static enum ctl_exit send_order(struct ctl *ctl, const struct order *order)
{
    uint64_t deadline_ns = clock_monotonic_ns() + MIN(JOIN_NS, order->timeout_ns ?: JOIN_NS);
    for (;; usleep(POLL_US)) {
        bool is_patient = is_action(order, "add") && !order->is_dry && order->waits &&
                          clock_monotonic_ns() < deadline_ns;
        json_object_set_new(order->request, "patient", json_boolean(is_patient));
        enum ctl_exit code = ctl_ask(ctl, json_incref(order->request));
        if (code != CTL_OK || json_object_get(ctl->reply.body, "awaits_node") == NULL)
            return code;
    }
}

// A named node that is not as the order wants it, or NULL.
static json_t *find_laggard(const struct order *order, json_t *status)
{
    json_t *names = json_object_get(order->request, "names");
    json_t *boxes = json_object_get(status, "boxes");
    bool is_paused = json_is_true(json_object_get(status, "paused"));
    for (size_t i = 0; i < json_array_size(boxes); i++) {
        json_t *box = json_array_get(boxes, i);
        bool holds = field_integer(box, "slots") > 0;
        if (is_action(order, "add") ? holds || is_paused : !holds)
            continue;
        for (size_t k = 0; k < json_array_size(names); k++) {
            if (json_equal(json_array_get(names, k), json_object_get(box, "name")))
                return box;
        }
    }
    return NULL;
}

static enum ctl_exit give_up(struct ctl *ctl, json_t *status, const char *what)
{
    const char *problem = json_string_value(json_array_get(json_object_get(status, "problems"), 0));
    return ctl_fail(ctl, CTL_FAILED, "%s%s%s; the cluster goes on with it when it can", what,
                    problem != NULL ? ": " : "", problem ?: "");
}

static enum ctl_exit follow(struct ctl *ctl, const struct order *order)
{
    uint64_t started_ns = clock_monotonic_ns();
    uint64_t moved_ns = started_ns;
    json_int_t epoch = 0;
    struct progress_bar bar = {.is_shown = !ctl->json && isatty(STDERR_FILENO)};
    for (;; usleep(POLL_US)) {
        uint64_t asked_ns = clock_monotonic_ns();
        enum ctl_exit code = ctl_ask(ctl, status_request());
        if (code != CTL_OK)
            return code;
        json_t *status = ctl->reply.body;
        uint64_t now_ns = clock_monotonic_ns();
        json_int_t left = field_integer(status, "copies_left");
        bool is_copying = left > 0 && json_is_string(json_object_get(status, "leader")) &&
                          field_integer(json_object_get(status, "slots"), "unconfirmed") == 0;
        if (is_copying || epoch != field_integer(status, "epoch"))
            moved_ns = now_ns;
        epoch = field_integer(status, "epoch");
        bool is_done =
            json_is_true(json_object_get(status, "settled")) && find_laggard(order, status) == NULL;
        bool is_late = order->timeout_ns != 0 && now_ns - started_ns > order->timeout_ns;
        if (is_done || is_late || now_ns - moved_ns > STUCK_NS) {
            progress_bar_clear(&bar);
            return is_done
                       ? CTL_OK
                       : give_up(ctl, status, is_late ? "the time is up" : "the work is held up");
        }
        progress_bar_draw(&bar, (uint64_t)left);
        // A large cluster's status is costly.
        usleep((useconds_t)MIN(4 * (now_ns - asked_ns) / NS_PER_US, 999999));
    }
}

static enum ctl_exit carry_out(struct ctl *ctl, const struct order *order)
{
    bool is_status = is_action(order, "status");
    enum ctl_exit code = is_status ? CTL_OK : send_order(ctl, order);
    if (code == CTL_OK && !order->is_dry)
        code = order->waits && order->action->options[0] != '\0' ? follow(ctl, order)
                                                                 : ctl_ask(ctl, status_request());
    if (code != CTL_OK)
        return code;
    (ctl->json       ? ctl_print_json
     : order->is_dry ? cluster_print_forecast
                     : cluster_print_status)(ctl->reply.body);
    return is_status && strcmp(message_text(&ctl->reply, "health"), "ok") != 0 ? CTL_FAILED
                                                                               : CTL_OK;
}

static enum ctl_exit run_cluster(struct ctl *ctl, int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "status";
    struct order order = {.waits = true};
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (strcmp(name, actions[i].name) == 0)
            order.action = &actions[i];
    }
    if (order.action == NULL)
        return ctl_fail(ctl, CTL_USAGE,
                        "'%s' is not status, add, drain, remove, rebalance, pause or copies", name);
    order.request = json_pack("{s:s, s:s}", "op", "cluster-change", "action", name);
    enum ctl_exit code = CTL_OK;
    if (argc > 1)
        code = read_options(ctl, argc - 1, argv + 1, &order)
                   ?: read_operands(ctl, argc - 1 - optind, argv + 1 + optind, &order);
    code = code ?: carry_out(ctl, &order);
    json_decref(order.request);
    return code;
}

const struct ctl_command cluster_command = {
    "cluster", "Shows the cluster, and adds, drains and removes its nodes.",
    "Usage: shrikectl cluster status          show the boxes; exits with 1 unless all is well\n"
    "       shrikectl cluster add NAME...     give nodes their share of the slots\n"
    "       shrikectl cluster drain NAME...   move all slots off nodes, until they are added "
    "again\n"
    "       shrikectl cluster remove NAME...  drain nodes, and forget them\n"
    "       shrikectl cluster rebalance       end a pause, and wait for all repairs and moves\n"
    "       shrikectl cluster pause           start no move that only improves the balance\n"
    "       shrikectl cluster copies COUNT    keep 1, 2 or 3 copies of each slot\n"
    "\n"
    "Options:\n"
    "  --all              Add every running node.\n"
    "  --dry-run          Show what would move, and change nothing.\n"
    "  --force            Go ahead though keys would be evicted, or a dead node's would be lost.\n"
    "  --no-wait          Return at once. Interrupting the wait does not stop the work either.\n"
    "  --timeout SECONDS  Exit with 1 if the work takes longer.\n",
    run_cluster};
