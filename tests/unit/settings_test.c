#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "api/settings.h"
#include "tests/unit/unit.h"

#define MB (UINT64_C(1) << 20)
#define LOAD(...) load((const char *[]){"shrike", __VA_ARGS__, NULL})

static struct settings settings;
static struct failure failure;

static bool load(const char **words)
{
    int count = 0;
    while (words[count] != NULL)
        count++;
    failure.text[0] = '\0';
    return settings_load(&settings, count, (char **)words, stdout, &failure) == SETTINGS_READY;
}

static bool load_file(const char *flag, struct bytes content, const char *extra)
{
    int fd = memfd_create("settings", 0);
    assert_int_equal(write(fd, content.data, content.length), content.length);
    char path[32];
    snprintf(path, sizeof(path), "/dev/fd/%d", fd);
    bool loaded = LOAD(extra, flag, path);
    close(fd);
    return loaded;
}

static void assert_refused(bool loaded, const char *words)
{
    if (loaded || strstr(failure.text, words) == NULL)
        fail_msg("expected '%s', got '%s'", words, failure.text);
}

static void assert_shows(const char *name, const char *expected)
{
    char text[SETTINGS_MAX_VALUE];
    setting_format(setting_find(bytes_of_text(name)), &settings, text);
    assert_string_equal(text, expected);
}

TEST(defaults_answer_redis_tools)
{
    assert_true(LOAD("--port=6379"));
    assert_shows("maxmemory", "1073741824");
    assert_shows("MAXMEMORY-POLICY", "allkeys-lru");
    assert_shows("maxclients", "32768");
    assert_shows("timeout", "0");
    assert_shows("save", "");
    assert_shows("appendonly", "no");
    assert_shows("databases", "1");
}

TEST(limits_follow_memory_unless_given)
{
    assert_true(LOAD("--memory", "32mb"));
    assert_int_equal(settings.max_request, 4 * MB + 65536);
    assert_int_equal(settings.max_clients, 1024);
    assert_true(LOAD("--memory", "64gb"));
    assert_int_equal(settings.max_request, 64 * MB + 65536);
    assert_int_equal(settings.max_clients, 131072);
    assert_true(LOAD("--maxclients", "7", "--max-request", "2mb", "--memory", "64gb"));
    assert_int_equal(settings.max_request, 2 * MB);
    assert_int_equal(settings.max_clients, 7);
}

TEST(sizes_read_as_people_write_them)
{
    const char *good[] = {"1536mb", "1.5GB", "1.5 gb", "1536M", "1.5GiB", "1572864k", "1610612736"};
    uint64_t size;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_true(size_parse(good[i], &size, &failure));
        assert_int_equal(size, 1536 * MB);
    }
    const char *bad[] = {"", "gb", "-1gb", "1,5gb", "1e9", "0x10mb", "inf", "1xb", "99999999999tb"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_refused(size_parse(bad[i], &size, &failure), "not a size");
}

TEST(lists_and_addresses_come_back_in_one_form)
{
    assert_true(LOAD("--cores", "2-4, 0,0", "--udp-allow", "10.1.0.0/16, 10.2.3.4", "--no-auth",
                     "--device", "net_null0", "--address", "10.0.0.5/24", "--gateway", "10.0.0.1"));
    assert_shows("cores", "2,3,4,0,0");
    assert_shows("udp-allow", "10.1.0.0/16,10.2.3.4/32");
    assert_shows("address", "10.0.0.5/24");
    assert_shows("gateway", "10.0.0.1");
    assert_true(LOAD("--listen", "[::1]:7000"));
    assert_shows("port", "7000");
    assert_true(LOAD("--listen", "127.0.0.1", "--port", "7001"));
    assert_int_equal(endpoint_port(&settings.listen_endpoint), 7001);
}

TEST(bad_flags_say_what_to_do)
{
    assert_refused(LOAD("--memroy", "1gb"), "did you mean --memory?");
    assert_refused(LOAD("--password", "secret"), "did you mean --password-file?");
    assert_refused(LOAD("--frobnicate"), "--help");
    assert_refused(LOAD("-x"), "--help");
    assert_refused(LOAD("--memory"), "--memory needs a value");
    assert_refused(LOAD("--memory", "512"), "out of range");
    assert_refused(LOAD("shrike.conf"), "--config FILE");
    assert_refused(LOAD("--cores", ""), "0,1 or 2-5");
    assert_refused(LOAD("--cores", "3-1"), "0,1 or 2-5");
    assert_refused(LOAD("--cores", "0-64"), "over 64");
    assert_refused(LOAD("--listen", "6379"), "HOST:PORT");
    assert_refused(LOAD("--listen", "127.0.0.1:65536"), "not a port");
    assert_refused(LOAD("--address", "10.0.0.5"), "10.0.0.5/24");
    assert_refused(LOAD("--address", "10.0.0.0/24"), "one host");
    assert_refused(LOAD("--address", "10.0.0.5/24"), "add --device");
    assert_refused(LOAD("--device", "net_null0"), "--address");
    assert_refused(LOAD("--device", "x", "--address", "10.0.0.5/24", "--gateway", "10.0.1.1"),
                   "subnet");
    assert_refused(LOAD("--appendonly", "yes"), "only 'no'");
    assert_refused(LOAD("--\x1b[2J"), "'--?[2J'");
}

TEST(an_exposed_node_needs_a_choice_about_auth)
{
    assert_refused(LOAD("--listen", "0.0.0.0:6379"), "--no-auth");
    assert_refused(LOAD("--listen", "[::]:6379"), "--no-auth");
    assert_refused(LOAD("--device", "net_null0", "--address", "10.0.0.5/24"), "--no-auth");
    assert_true(LOAD("--listen", "0.0.0.0:6379", "--no-auth"));
    assert_true(load_file("--password-file", BYTES("x"), "--listen=0.0.0.0:6379"));
    assert_refused(load_file("--password-file", BYTES("x"), "--no-auth"), "exclude");
}

TEST(a_config_file_reads_as_people_save_it)
{
    const char *files[] = {
        "memory = 2gb\nbusy-poll = yes\nport = 1\n",
        "\xef\xbb\xbfmemory = 2gb\r\nbusy-poll = yes\r\n",
        "memory\xc2\xa0=2GB\rbusy-poll=on",
        "# cache\n\n[Shrike]\n\tMEMORY = \"2 gb\"  # half\n    Busy_Poll: 'True' ; fast\n\n",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        assert_true(load_file("--config", bytes_of_text(files[i]), "--port=2"));
        assert_int_equal(settings.memory, 2048 * MB);
        assert_true(settings.busy_poll);
        assert_int_equal(settings.port, 2);
    }
}

TEST(a_bad_config_file_names_the_line)
{
    const char *cases[][2] = {
        {"port = 1\n\nmemroy = 1gb\n", ":3: unknown setting 'memroy'; did you mean memory?"},
        {"port = 1\r\nmemory 1gb\r\n", ":2: write each setting as name = value"},
        {"memory = lots\n", ":1: memory: 'lots' is not a size"},
        {"port = 1\nPORT = 2\n", ":2: port is set twice"},
        {"[redis]\nport = 1\n", "unknown section"},
        {"config = other.ini\n", "cannot name another"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(load_file("--config", bytes_of_text(cases[i][0]), "--verbose"), cases[i][1]);
    assert_refused(load_file("--config", BYTES("\xff\xfep\0o\0"), "--verbose"), "UTF-8");
    char line[5000];
    memset(line, 'x', sizeof(line));
    assert_refused(load_file("--config", (struct bytes){line, sizeof(line)}, "--verbose"), "long");
    assert_refused(LOAD("--config", "/nonexistent"), "No such file");
    assert_refused(LOAD("--config", "/"), "directory");
}

TEST(a_password_is_one_line_and_is_never_shown)
{
    const char *files[] = {"a #b", "a #b\n", "\357\273\277a #b\r\n", "\n a #b \n\n"};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        assert_true(load_file("--password-file", bytes_of_text(files[i]), "--verbose"));
        assert_string_equal(settings.password, "a #b");
    }
    for (size_t i = 0; setting_at(i) != NULL; i++) {
        char text[SETTINGS_MAX_VALUE];
        setting_format(setting_at(i), &settings, text);
        assert_null(strstr(text, "a #b"));
    }
    assert_refused(load_file("--password-file", BYTES(" \n"), "--verbose"), "empty");
    assert_refused(load_file("--password-file", BYTES("a\nb\n"), "--verbose"), "several lines");
}

TEST(a_failed_change_leaves_the_value)
{
    settings_init(&settings, 64 * MB);
    const struct setting *policy = setting_find(BYTES("maxmemory-policy"));
    assert_true(setting_is_live(policy));
    assert_false(setting_is_live(setting_find(BYTES("maxmemory"))));
    assert_false(setting_parse(policy, &settings, BYTES("noeviction\0"), &failure));
    assert_false(setting_parse(policy, &settings, BYTES("volatile-ttl"), &failure));
    assert_true(settings.evict);
    assert_true(setting_parse(policy, &settings, BYTES("NoEviction"), &failure));
    assert_false(settings.evict);
}

TEST(the_manual_is_current)
{
    char *table;
    size_t size;
    FILE *out = open_memstream(&table, &size);
    settings_write_markdown(out);
    fclose(out);

    static char manual[65536];
    FILE *in = fopen("docs/configuration.md", "re");
    assert_non_null(in);
    assert_true(fread(manual, 1, sizeof(manual) - 1, in) > 0);
    fclose(in);
    const char *found = strstr(manual, table);
    if (found == NULL || found[size] != '\n')
        fail_msg("put the output of `shrike --help=markdown` in docs/configuration.md");
    free(table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_answer_redis_tools),
        cmocka_unit_test(limits_follow_memory_unless_given),
        cmocka_unit_test(sizes_read_as_people_write_them),
        cmocka_unit_test(lists_and_addresses_come_back_in_one_form),
        cmocka_unit_test(bad_flags_say_what_to_do),
        cmocka_unit_test(an_exposed_node_needs_a_choice_about_auth),
        cmocka_unit_test(a_config_file_reads_as_people_save_it),
        cmocka_unit_test(a_bad_config_file_names_the_line),
        cmocka_unit_test(a_password_is_one_line_and_is_never_shown),
        cmocka_unit_test(a_failed_change_leaves_the_value),
        cmocka_unit_test(the_manual_is_current),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
