#include "api/runtime.h"
#include "control/ctl/commands.h"

static void add_node(void *nodes, const struct runtime_node *node)
{
    const char *state = node->is_forbidden     ? "another user's"
                        : !node->has_dataplane ? "no dataplane"
                        : !node->has_control   ? "no daemon"
                                               : "running";
    json_array_append_new(nodes, json_pack("{s:o, s:o, s:i, s:s}", "name",
                                           json_safe_text(bytes_of_text(node->name)), "folder",
                                           json_safe_text(bytes_of_text(node->folder)), "pid",
                                           node->dataplane, "state", state));
}

static void print_nodes(json_t *reply)
{
    printf("%-24s %8s  %-14s  %s\n", "NAME", "PID", "STATE", "FOLDER");
    size_t i;
    json_t *node;
    json_array_foreach(json_object_get(reply, "nodes"), i, node)
    {
        printf("%-24s %8lld  %-14s  %s\n", field_text(node, "name"), field_integer(node, "pid"),
               field_text(node, "state"), field_text(node, "folder"));
    }
}

static enum ctl_exit run_nodes(struct ctl *ctl, int argc, char **argv)
{
    if (argc > 1)
        return ctl_fail(ctl, CTL_USAGE, "unexpected '%s'", argv[1]);
    json_t *nodes = json_array();
    runtime_list(add_node, nodes);
    json_t *reply = json_pack("{s:o}", "nodes", nodes);
    (ctl->json ? ctl_print_json : print_nodes)(reply);
    json_decref(reply);
    return CTL_OK;
}

const struct ctl_command nodes_command = {
    "nodes", "Lists the nodes on this machine, for --node.",
    "Usage: shrikectl nodes\n\nA node with a runtime-dir of its own is not listed.\n", run_nodes};
