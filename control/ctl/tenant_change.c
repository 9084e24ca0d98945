#include "control/ctl/tenant_change.h"
#include "control/common/allocate.h"

#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/tenant_fields.h"
#include "control/config/change.h"
#include "control/ctl/password.h"

static const struct option options[] = {
    {"memory", required_argument, NULL, 'm'},
    {"rate", required_argument, NULL, 'r'},
    {"connections", required_argument, NULL, 'c'},
    {"read-only", optional_argument, NULL, 'o'},
    {"read-write", no_argument, NULL, 'w'},
    {"password", optional_argument, NULL, 'p'},
    {"password-file", required_argument, NULL, 'f'},
    {"password-stdin", no_argument, NULL, 's'},
    {"generate-password", no_argument, NULL, 'g'},
    {"config", required_argument, NULL, 'C'},
    {0},
};

struct order {
    const char *action;
    const char *name;
    const char *config;
    json_t *fields;
    int password_option; // 0 for none
    const char *password_file;
    struct password password;
};

static bool field_set(struct order *order, const char *name, const char *text,
                      struct failure *failure)
{
    struct tenant_spec trial;
    struct failure cause;
    if (!tenant_field_parse(tenant_field_find(name, failure), &trial, text, &cause))
        return fail_with(failure, "--%s", cause.text);
    json_object_set_new(order->fields, name, json_string(text));
    return true;
}

static bool option_take(struct order *order, int option, struct failure *failure)
{
    switch (option) {
    case 'm':
        return field_set(order, "memory", optarg, failure);
    case 'r':
        return field_set(order, "rate", optarg, failure);
    case 'c':
        return field_set(order, "connections", optarg, failure);
    case 'o':
        return field_set(order, "read-only", optarg != NULL ? optarg : "yes", failure);
    case 'w':
        return field_set(order, "read-only", "no", failure);
    case 'C':
        order->config = optarg;
        return true;
    default:
        if (order->password_option != 0)
            return fail_with(failure, "give the password in one way");
        order->password_option = option;
        order->password_file = option == 's' ? "-" : optarg;
        return true;
    }
}

static bool order_check(struct order *order, char **words, struct failure *failure)
{
    if (words[0] == NULL)
        return fail_with(failure, "name the tenant");
    // The word is not quoted, since it may be the password.
    if (words[1] != NULL || (order->password_option == 'p' && order->password_file != NULL))
        return fail_with(failure,
                         "give one name, and options; a password never goes on the command "
                         "line, so use --password-file");
    order->name = words[0];
    bool has_changes = json_object_size(order->fields) > 0 || order->password_option != 0;
    if (strcmp(order->action, "set") == 0 && !has_changes)
        return fail_with(failure, "say what to change");
    if (strcmp(order->action, "remove") == 0 && has_changes)
        return fail_with(failure, "remove takes only a name");
    return tenant_name_check(order->name, failure);
}

static bool order_add_secrets(struct order *order, struct failure *failure)
{
    if (strcmp(order->action, "add") == 0) {
        char generation[16];
        snprintf(generation, sizeof(generation), "%u", randombytes_random() | 1);
        json_object_set_new(order->fields, "generation", json_string(generation));
        if (order->password_option == 0)
            order->password_option = isatty(STDIN_FILENO) ? 'p' : 'g';
    }
    if (order->password_option == 0)
        return true;
    if (order->password_option == 'g')
        password_generate(&order->password);
    else if (order->password_option == 'p'
                 ? !password_prompt(&order->password, failure)
                 : !password_read(&order->password, order->password_file, failure))
        return false;
    char hash[TENANT_HASH_SIZE];
    if (!password_hash(&order->password, hash, failure))
        return false;
    json_object_set_new(order->fields, "password-hash", json_string(hash));
    return true;
}

// Leaves a reply in ctl->reply, as a daemon would.
static enum ctl_exit save_in_file(struct ctl *ctl, const char *path, json_t *request)
{
    struct configuration *result = control_allocate(sizeof(*result));
    struct failure failure;
    bool is_saved =
        config_change_save(&(struct config_change){path, .tenant = request}, result, &failure);
    free(result);
    json_decref(request);
    if (!is_saved)
        return ctl_fail(ctl, CTL_FAILED, "%s", failure.text);
    ctl->reply.body = json_pack("{s:o, s:s}", "file", json_safe_text(bytes_of_text(path)),
                                "deferred", "only the file was changed");
    return CTL_OK;
}

static void print_outcome(const struct ctl *ctl, const struct order *order)
{
    json_t *reply = ctl->reply.body;
    json_object_set_new(reply, "name", json_string(order->name));
    if (order->password.is_generated)
        json_object_set_new(reply, "password", json_string(order->password.text));
    if (ctl->json) {
        ctl_print_json(reply);
        return;
    }
    char first = order->action[0];
    printf("%s tenant %s.\n",
           first == 'a'   ? "Added"
           : first == 's' ? "Changed"
                          : "Removed",
           order->name);
    if (order->password.is_generated)
        printf("Its password is shown only this once: %s\n", order->password.text);
    if (json_is_true(json_object_get(reply, "closed_default")))
        puts(
            "Every client must now log in, and those that had not were closed. The default user's\n"
            "keys are back in reach once no tenant is left. To have both, start the node with\n"
            "password-file or no-auth.");
    ctl_print_deferral(reply);
}

static enum ctl_exit order_run(struct ctl *ctl, struct order *order, int argc, char **argv)
{
    struct failure failure;
    for (int option; (option = ctl_option(ctl, argc, argv, "", options)) != -1;) {
        if (option == '?')
            return CTL_USAGE;
        if (!option_take(order, option, &failure))
            return ctl_fail(ctl, CTL_USAGE, "%s", failure.text);
    }
    if (!order_check(order, argv + optind, &failure))
        return ctl_fail(ctl, CTL_USAGE, "%s", failure.text);
    if (!order_add_secrets(order, &failure))
        return ctl_fail(ctl, CTL_FAILED, "%s", failure.text);
    json_t *request = json_pack("{s:s, s:s, s:s, s:O}", "op", "tenant.change", "action",
                                order->action, "name", order->name, "fields", order->fields);
    enum ctl_exit code =
        order->config != NULL ? save_in_file(ctl, order->config, request) : ctl_ask(ctl, request);
    if (code == CTL_OK)
        print_outcome(ctl, order);
    return code;
}

enum ctl_exit tenant_change_run(struct ctl *ctl, int argc, char **argv)
{
    CHECK(sodium_init() >= 0);
    struct order order = {.action = argv[0], .fields = json_object()};
    enum ctl_exit code = order_run(ctl, &order, argc, argv);
    json_decref(order.fields);
    sodium_memzero(&order.password, sizeof(order.password));
    return code;
}
