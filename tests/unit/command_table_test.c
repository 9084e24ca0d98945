// Checks the command table, and that docs/commands.md is made from it. With --markdown, prints that
// page instead.
#include <stdio.h>
#include <stdlib.h>

#include "commands/families.h"
#include "commands/text.h"
#include "unit.h"

#define PAGE_SIZE_LIMIT 65536

static const char preface[] =
    "# Commands\n"
    "\n"
    "A command that Redis also has gives the reply of Redis 7.0, in RESP2 and RESP3.\n"
    "[Differences from Redis](redis-differences.md) lists the exceptions and the limits.\n"
    "Commands marked \u2020 are not in Redis: they come from Twitter's fork, or are Shrike's own.\n"
    "\n"
    "This page is made from the command table. To renew it, build the tests and run\n"
    "`build/tests/unit/command_table_test --markdown > docs/commands.md`.\n";

static void add_row(struct text *page, const struct command *command)
{
    text_add(page, "| `");
    text_add_name(page, command);
    text_add(page, "%s", command->syntax[0] != '\0' ? " " : "");
    for (const char *at = command->syntax; *at != '\0'; at++)
        text_add(page, "%s%c", *at == '|' ? "\\" : "", *at);
    text_add(page, "`%s | %s |\n", command->flags & COMMAND_NOT_REDIS ? " \u2020" : "",
             command->summary);
}

static const char *make_page(void)
{
    static char buffer[PAGE_SIZE_LIMIT];
    struct text page = {buffer, 0, sizeof(buffer)};
    const char *title = "";
    text_add(&page, "%s", preface);
    for (const struct command_family *const *family = command_families; *family != NULL; family++) {
        if (strcmp(title, (*family)->title) != 0)
            text_add(&page, "\n## %s\n\n| Command | What it does |\n|---|---|\n", (*family)->title);
        title = (*family)->title;
        for (size_t i = 0; i < (*family)->count; i++) {
            const struct command *command = &(*family)->commands[i];
            if (command->run != NULL)
                add_row(&page, command);
            for (size_t k = 0; command->subcommands != NULL && k < command->subcommands->count; k++)
                add_row(&page, &command->subcommands->commands[k]);
        }
    }
    CHECK(page.length + 1 < sizeof(buffer));
    return buffer;
}

TEST(the_reference_is_current)
{
    static char page[PAGE_SIZE_LIMIT];
    FILE *in = fopen("docs/commands.md", "re");
    assert_non_null(in);
    assert_true(fread(page, 1, sizeof(page) - 1, in) > 0);
    fclose(in);
    if (strcmp(page, make_page()) != 0)
        fail_msg("run `build/tests/unit/command_table_test --markdown > docs/commands.md`");
}

TEST(every_row_is_found_and_has_its_keys_within_its_arity)
{
    static struct command_table table;
    command_table_init(&table, command_families);
    for (const struct command_family *const *family = command_families; *family != NULL; family++) {
        for (size_t i = 0; i < (*family)->count; i++) {
            const struct command *command = &(*family)->commands[i];
            assert_ptr_equal(command_find(&table, bytes_of_text(command->name)), command);
            assert_true(command->run != NULL || command->arity == -2);
            assert_true(command->keys.first < abs(command->arity));
            assert_true(command->keys.last < abs(command->arity));
            assert_true(command->keys.count_at < abs(command->arity));
            assert_true(command->flags & COMMAND_WRITE || !(command->flags & COMMAND_GROWS));
        }
    }
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--markdown") == 0)
        return fputs(make_page(), stdout) < 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_reference_is_current),
        cmocka_unit_test(every_row_is_found_and_has_its_keys_within_its_arity),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
