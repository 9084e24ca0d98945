// RESP into a node of two cores. An input is what clients send, but for ESCAPE, which starts a
// short order: to change connection, let time pass, or make keys that would take a long input.
#include <stdio.h>
#include <stdlib.h>

#include "commands/families.h"
#include "engine/core.h"
#include "tests/fuzz/rig.h"
#include "tests/unit/write_generator.h"

#define ESCAPE 0xfe
#define MOST_FILLS 6

// Each has one byte after it.
enum order {
    SEND_BYTE,
    USE_CALLER,
    HANG_UP,
    PASS_TIME,
    FILL,
    WRITE_AT_RANDOM,
    ORDER_COUNT,
};

// A small and a large one for each of GENERATED_TYPES.
static const char *const fills[] = {
    "set %s %n",       "set %s %w",         "rpush %l 9*%n",   "rpush %l 700*%m",
    "hset %h 5*%n,%n", "hset %h 300*%m,%v", "sadd %e 9*%n",    "sadd %e 500*%m",
    "zadd %z 5*%f,%n", "zadd %z 300*%f,%m", "badd %b 5*%n,%n", "badd %b 300*%m,%v",
};

static struct {
    struct rig rig;
    struct settings settings;
    struct caller callers[3];
    struct caller *caller;
    unsigned fill_count;
    struct made_request request;
} state;

static void send_bytes(struct bytes bytes)
{
    rig_send(&state.rig, state.caller, state.rig.boxes, bytes);
}

static void emit_request(const struct made_request *request, void (*emit)(struct bytes bytes))
{
    char head[32];
    emit((struct bytes){head, sprintf(head, "*%zu\r\n", request->argc)});
    for (size_t i = 0; i < request->argc; i++) {
        emit((struct bytes){head, sprintf(head, "$%zu\r\n", request->argv[i].length)});
        emit(request->argv[i]);
        emit(BYTES("\r\n"));
    }
}

// The key's name is its type's letter, and then perhaps a digit.
static void fill(uint8_t choice)
{
    size_t which = choice % COUNT_OF(fills);
    char name[] = {GENERATED_TYPES[which / 2], (char)('0' + choice / COUNT_OF(fills) % 4)};
    request_make(&state.request, &(struct write_generator){.random = choice}, fills[which]);
    state.request.argv[1] = (struct bytes){name, 1 + (name[1] != '0')};
    emit_request(&state.request, send_bytes);
}

static void obey(enum order order, uint8_t choice)
{
    if (order == SEND_BYTE) {
        send_bytes((struct bytes){(const char *)&choice, 1});
    } else if (order == USE_CALLER) {
        state.caller = &state.callers[choice % COUNT_OF(state.callers)];
    } else if (order == HANG_UP) {
        rig_hang_up(&state.rig, state.caller);
    } else if (order == PASS_TIME) {
        world_pass(NS_PER_MS << choice % 16);
    } else if (order == WRITE_AT_RANDOM) {
        request_make_random(&state.request, &(struct write_generator){.random = choice}, false);
        emit_request(&state.request, send_bytes);
    } else if (state.fill_count++ < MOST_FILLS) {
        fill(choice);
    }
}

// Nothing may be left of the input's keys or connections.
static void clean_up(struct box *box)
{
    for (size_t i = 0; i < COUNT_OF(state.callers); i++)
        rig_hang_up(&state.rig, &state.callers[i]);
    rig_settle(&state.rig);
    box_check(box);
    box->settings = state.settings;
    send_bytes(BYTES("flushall\n"));
    rig_settle(&state.rig);
    rig_hang_up(&state.rig, state.caller);
    rig_settle(&state.rig);
    struct tenant_usage usage = tenant_usage(&box->engine->server, TENANT_DEFAULT);
    CHECK(usage.connections == 0);
    for (unsigned i = 0; i < box->core_count; i++)
        CHECK(box->engine->cores[i]->buffers.pool.used_page_count == 0);
}

// A proxy reads replies with this.
static void read_as_replies(struct bytes input)
{
    struct reply_reader reader = {0};
    while (input.length > 0) {
        struct bytes piece = input_bytes(&input, 1 + (uint8_t)input.data[0] % 64);
        while (piece.length > 0) {
            if (reply_read(&reader, &piece) == REPLY_MALFORMED)
                return;
        }
    }
}

void target_run(struct bytes input)
{
    read_as_replies(input);
    state.caller = state.callers;
    state.fill_count = 0;
    while (input.length > 0) {
        const char *escape = memchr(input.data, ESCAPE, input.length);
        struct bytes text =
            input_bytes(&input, escape ? (size_t)(escape - input.data) : input.length);
        send_bytes(text);
        rig_settle(&state.rig);
        if (input_byte(&input) == ESCAPE) {
            enum order order = input_byte(&input) % ORDER_COUNT;
            obey(order, input_byte(&input));
        }
    }
    rig_settle(&state.rig);
    clean_up(state.rig.boxes);
}

static struct seed seed;

static void add_to_seed(struct bytes bytes)
{
    seed_add(&seed, bytes.data, bytes.length);
}

// The syntax's words in capitals are kept, and the rest become keys and numbers.
static void seed_command(const struct command *command, size_t type, bool has_options)
{
    seed_add(&seed, (uint8_t[]){ESCAPE, FILL, 2 * type + has_options}, 3);
    for (const char *at = command->name; *at != '\0'; at++)
        seed_add_byte(&seed, *at == '|' ? ' ' : *at);
    char *syntax = strdup(command->syntax != NULL ? command->syntax : "");
    CHECK(syntax != NULL);
    syntax[has_options ? strlen(syntax) : strcspn(syntax, "[")] = '\0';
    char *rest = syntax;
    for (char *word; (word = strtok_r(NULL, " []|.<>", &rest)) != NULL;) {
        seed_add_byte(&seed, ' ');
        if (word[0] >= 'A' && word[0] <= 'Z')
            add_to_seed(bytes_of_text(word));
        else if (strncmp(word, "key", 3) == 0 || strcmp(word, "source") == 0)
            seed_add_byte(&seed, GENERATED_TYPES[type]);
        else
            seed_add_byte(&seed, strstr("stop end max", word) != NULL       ? '9'
                                 : strstr("cursor start min", word) != NULL ? '0'
                                                                            : '1');
    }
    free(syntax);
    seed_add_byte(&seed, '\n');
    seed_finish(&seed);
}

static void seed_family(const struct command_family *family)
{
    static const char *const groups[] = {"string", "list", "hash", "set", "sorted-set", "btree"};
    size_t type = 1;
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        if (family->group != NULL && strcmp(family->group, groups[i]) == 0)
            type = i;
    }
    for (size_t i = 0; i < family->count; i++) {
        const struct command *command = &family->commands[i];
        seed_command(command, command->name[0] == 'b' && type != 0 ? 5 : type, false);
        seed_command(command, command->name[0] == 'b' && type != 0 ? 5 : type, true);
        for (size_t j = 0; command->subcommands != NULL && j < command->subcommands->count; j++)
            seed_command(&command->subcommands->commands[j], type, true);
    }
}

void target_start(void)
{
    rig_start(&state.rig);
    struct box *box = state.rig.boxes;
    box->is_alone = true;
    box_start(box);
    state.settings = box->settings;

    for (size_t i = 0; command_families[i] != NULL; i++)
        seed_family(command_families[i]);
    for (uint64_t i = 0; i < 40; i++) {
        add_to_seed(i % 2 == 0 ? BYTES("hello 3\nwatch l\nmulti\n") : BYTES(""));
        request_make_random(&state.request, &(struct write_generator){.random = i}, true);
        if (state.request.length < 1000)
            emit_request(&state.request, add_to_seed);
        add_to_seed(BYTES("exec\n"));
        seed_finish(&seed);
    }
}
