#include <stdlib.h>

#include "api/configuration.h"
#include "api/tenant_fields.h"
#include "base/random.h"
#include "control/config/edit.h"
#include "tests/unit/unit.h"

#define HASH                                                \
    "$argon2id$v=19$m=7168,t=5,p=1$c2FsdHNhbHRzYWx0c2FsdA$" \
    "aGFzaGhhc2hoYXNoaGFzaGhhc2hoYXNoaGFzaGhhc2g"
#define PICK(choices) ((choices)[random_next(seed) % COUNT_OF(choices)])

static struct configuration before;
static struct configuration after;
static struct failure failure;

// A valid file, in a random style.
static struct bytes file_make(uint64_t *seed)
{
    static const char *const marks[] = {"", "\xef\xbb\xbf"};
    static const char *const endings[] = {"\n", "\r\n", "\r"};
    static const char *const parts[][5] = {
        {"", "", "[shrike]", " [ Shrike ] # main", "; device = commented"},
        {"", "device=old", "DEVICE : 'o l d' ; note", "device =", "\302\240device = ; note"},
        {"", "timeout = 7", "# note", "\t", "timeout=7 #"},
        {"", "", "# note", "[empty]", "; [tenant commented]"},
    };
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    const char *ending = PICK(endings);
    fputs(PICK(marks), out);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        fprintf(out, "%s%s", i > 0 ? ending : "", PICK(parts[i]));
    if (random_next(seed) % 2 == 0)
        fprintf(out, "%s[tenant a]%spassword-hash=%s%s", ending, ending, HASH,
                random_next(seed) % 2 ? ending : "");
    fclose(out);
    return (struct bytes){text, length};
}

TEST(an_edit_changes_one_value_and_no_other)
{
    static const char *const values[] = {"new", "",   " a ",   "#a",  ";a",
                                         "'a'", "\"", "a=b:c", "a#b", NULL};
    uint64_t *seed = &(uint64_t){3};
    for (int round = 0; round < 3000; round++) {
        struct bytes text = file_make(seed);
        const char *value = PICK(values);
        assert_true(configuration_parse(&before, "file", text, &failure));
        assert_true(config_text_set(&text, "file", NULL, "device", value, &failure));
        config_text_add_tenant(&text, "b");
        assert_true(config_text_set(&text, "file", "b", "password-hash", HASH, &failure));
        assert_true(configuration_parse(&after, "file", text, &failure));
        assert_string_equal(after.settings.device, value != NULL ? value : "");
        assert_int_equal(after.settings.timeout, before.settings.timeout);
        assert_int_equal(after.tenants.count, before.tenants.count + 1);

        assert_true(config_text_remove_tenant(&text, "file", "a", &failure));
        assert_true(configuration_parse(&after, "file", text, &failure));
        assert_int_equal(after.tenants.count, 1);
        assert_string_equal(after.tenants.tenants[0].name, "b");
        free((char *)text.data);
    }
}

// What a cluster keeps in etcd. Later releases must read this text.
TEST(tenants_come_back_from_json)
{
    json_t *stored =
        json_loads("{\"a\": {\"memory\": \"1048576\", \"rate\": \"5\", "
                   "\"connections\": \"0\", \"read-only\": \"yes\", \"generation\": "
                   "\"9\", \"from-a-later-release\": 1, \"password-hash\": \"" HASH "\"}}",
                   0, NULL);
    assert_true(tenant_list_from_json(&before.tenants, stored, &failure));
    const struct tenant_spec *spec = &before.tenants.tenants[0];
    assert_true(spec->memory == 1 << 20 && spec->rate == 5 && spec->generation == 9 &&
                spec->read_only);
    json_t *written = tenant_list_to_json(&before.tenants);
    json_object_del(json_object_get(stored, "a"), "from-a-later-release");
    assert_true(json_equal(written, stored));
    json_decref(written);
    json_decref(stored);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_edit_changes_one_value_and_no_other),
        cmocka_unit_test(tenants_come_back_from_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
