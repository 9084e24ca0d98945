// The parts of `shrikectl setup` that can be tried without changing the machine.
#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "control/config/change.h"
#include "control/host/appliance_record.h"
#include "control/host/nic.h"
#include "tests/unit/unit.h"

// Installed machines have such files, and --undo must read them in every release. Never edit it.
#define FORMAT_1 "tests/unit/formats/setup-1.json"

static int folder_make(void **folder)
{
    *folder = strdup("/tmp/shrike-appliance-XXXXXX");
    return *folder == NULL || mkdtemp(*folder) == NULL;
}

static int remove_one(const char *path, UNUSED const struct stat *status, UNUSED int kind,
                      UNUSED struct FTW *place)
{
    return remove(path);
}

static int folder_remove(void **folder)
{
    int error = nftw(*folder, remove_one, 8, FTW_DEPTH | FTW_PHYS);
    free(*folder);
    return error;
}

// Also makes the folders on its way.
static void file_write(char path[PATH_MAX], const char *folder, const char *name, const char *text)
{
    snprintf(path, PATH_MAX, "%s/%s", folder, name);
    for (char *slash = path + strlen(folder); (slash = strchr(slash + 1, '/')) != NULL;) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    CHECK(file != NULL && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void check_sample(const char *path, struct appliance_record *record)
{
    assert_true(appliance_record_read(path, record, &(struct failure){0}));
    assert_string_equal(record->pci, "0000:3b:00.0");
    assert_string_equal(record->model, "8086:1592");
    assert_string_equal(record->kernel_driver, "ice");
    assert_int_equal(record->numa_node, 1);
    assert_int_equal(record->huge_pages, 24640);
    assert_int_equal(record->huge_pages_before, 64);
    assert_int_equal(json_object_size(record->settings_before), 7);
}

static void test_format_1_is_read_and_its_settings_go_back(void **folder)
{
    struct appliance_record record;
    check_sample(FORMAT_1, &record);
    char path[PATH_MAX];
    file_write(path, *folder, "shrike.conf",
               "device = 0000:3b:00.0\naddress = 10.0.0.5/24\ngateway = 10.0.0.1\ncores = 0\n"
               "memory = 48gb\npassword-file = password\nbusy-poll = yes\n");
    struct configuration result;
    struct config_change change = {path, .settings = record.settings_before};
    assert_true(config_change_save(&change, &result, &(struct failure){0}));
    assert_string_equal(result.settings.listen, "127.0.0.1:6379");
    assert_string_equal(result.settings.device, "");
    assert_string_equal(result.settings.password_file, "");
    assert_int_equal(result.settings.memory, 1 << 30);
    assert_true(result.settings.busy_poll);
    json_decref(record.file);
}

static void test_a_record_comes_back_as_it_was_written(void **folder)
{
    struct appliance_record record;
    check_sample(FORMAT_1, &record);
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/new/setup.json", (char *)*folder);
    assert_true(appliance_record_write(path, &record, &(struct failure){0}));
    json_decref(record.file);
    check_sample(path, &record);
    json_decref(record.file);
}

static void test_a_record_that_cannot_be_read_says_why(void **folder)
{
    static const char *const cases[][2] = {
        {"{\"format\": 2, \"nics\": []}", "a later release"},
        {"{\"format\": 1}", "pci"},
        {"{\"format\": 1, \"pc", "end of input"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char path[PATH_MAX];
        file_write(path, *folder, "setup.json", cases[i][0]);
        struct failure failure;
        assert_false(appliance_record_read(path, &(struct appliance_record){0}, &failure));
        assert_non_null(strstr(failure.text, cases[i][1]));
    }
}

static void test_ice_needs_its_profile_where_dpdk_looks(void **folder)
{
    struct failure failure;
    assert_true(nic_check_firmware(&(struct nic){.driver = "i40e"}, *folder, &failure));
    static const struct nic ice = {.driver = "ice"};
    char path[PATH_MAX];
    file_write(path, *folder, "intel/ice/ddp/ice-1.3.30.0.pkg", "");
    static const char *const names[] = {"intel/ice/ddp/ice.pkg", "updates/intel/ice/ddp/ice.pkg.xz",
                                        "intel/ice/ddp/ice-0123456789abcdef.pkg"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_false(nic_check_firmware(&ice, *folder, &failure));
        assert_non_null(strstr(failure.text, "firmware-misc-nonfree"));
        file_write(path, *folder, names[i], "");
        assert_true(nic_check_firmware(&ice, *folder, &failure));
        assert_int_equal(remove(path), 0);
    }
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, folder_make, folder_remove)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(test_format_1_is_read_and_its_settings_go_back),
        IN_FOLDER(test_a_record_comes_back_as_it_was_written),
        IN_FOLDER(test_a_record_that_cannot_be_read_says_why),
        IN_FOLDER(test_ice_needs_its_profile_where_dpdk_looks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
