// What shrikectl's commands share: requests to the daemon, output, and exit codes.
#pragma once

#include <getopt.h>

#include "api/json_field.h"
#include "api/message.h"

enum ctl_exit {
    CTL_OK,
    CTL_FAILED,      // the request was refused, or what it checked is wrong
    CTL_USAGE,       // the command line is wrong
    CTL_UNREACHABLE, // no daemon answers
};

struct ctl {
    const struct ctl_command *command;
    const char *node; // --node; NULL for the only one
    bool json;        // --json
    int socket;       // -1 until the first request
    struct message_reader reader;
    struct message reply; // the last one, until the next is awaited
};

struct ctl_command {
    const char *name;
    const char *summary; // one line
    const char *help;    // "Usage: ...", for --help
    // argv[0] is the command's name. --json, --node and --help have been taken out.
    enum ctl_exit (*run)(struct ctl *ctl, int argc, char **argv);
};

// Takes `request`, and waits for the reply, which it leaves in ctl->reply. Unless it returns
// CTL_OK, it has printed why.
enum ctl_exit ctl_ask(struct ctl *ctl, json_t *request);
enum ctl_exit ctl_ask_with(struct ctl *ctl, json_t *request, struct bytes attachment);
// Asks, and prints the reply: as JSON under --json, and otherwise with `print`.
enum ctl_exit ctl_show(struct ctl *ctl, json_t *request, void (*print)(json_t *reply));

// On one line.
void ctl_print_json(json_t *body);
// Prints the cause to standard error, and under --json as {"error": ...} too. Returns `code`.
enum ctl_exit ctl_fail(struct ctl *ctl, enum ctl_exit code, const char *format, ...) PRINTF_LIKE(3);
// As getopt_long, but it returns '?' only after it has printed what is wrong.
int ctl_option(struct ctl *ctl, int argc, char **argv, const char *letters,
               const struct option *options);
// Reads `optarg`, the value of the option `name`. False after it has printed what is wrong.
bool ctl_number(struct ctl *ctl, const char *name, uint64_t least, uint64_t most, uint64_t *value);

// Says so if a change is saved, but not known to be in effect.
void ctl_print_deferral(json_t *reply);
