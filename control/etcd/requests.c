#include "control/etcd/requests.h"

#include <sodium.h>
#include <stdlib.h>

#include "base/compiler.h"
#include "control/common/allocate.h"

json_t *json_base64(struct bytes bytes)
{
    size_t size = sodium_base64_encoded_len(bytes.length, sodium_base64_VARIANT_ORIGINAL);
    char *text = control_allocate(size);
    sodium_bin2base64(text, size, (const uint8_t *)bytes.data, bytes.length,
                      sodium_base64_VARIANT_ORIGINAL);
    json_t *string = json_stringn_nocheck(text, size - 1);
    free(text);
    return string;
}

struct bytes json_base64_value(json_t *text)
{
    size_t length = json_string_length(text);
    char *data = control_allocate(length + 1);
    if (length > 0 && sodium_base642bin((uint8_t *)data, length, json_string_value(text), length,
                                        NULL, &length, NULL, sodium_base64_VARIANT_ORIGINAL) != 0)
        length = 0;
    data[length] = '\0';
    return (struct bytes){data, length};
}

static json_t *json_key(const char *key)
{
    return json_base64(bytes_of_text(key));
}

json_t *etcd_range(const char *key, const char *end)
{
    return json_pack("{s:o, s:o*}", "key", json_key(key), "range_end", end ? json_key(end) : NULL);
}

json_t *etcd_folder(const char *folder)
{
    char end[ETCD_MAX_KEY];
    snprintf(end, sizeof(end), "%s", folder);
    end[strlen(end) - 1]++;
    return etcd_range(folder, end);
}

json_t *etcd_transaction(void)
{
    return json_pack("{s:[], s:[]}", "compare", "success");
}

static void add_condition(json_t *transaction, const char *key, const char *target,
                          const char *field, int64_t value)
{
    json_array_append_new(json_object_get(transaction, "compare"),
                          json_pack("{s:o, s:s, s:I}", "key", json_key(key), "target", target,
                                    field, (json_int_t)value));
}

void etcd_if_revision(json_t *transaction, const char *key, int64_t revision)
{
    add_condition(transaction, key, "MOD", "mod_revision", revision);
}

void etcd_if_lease(json_t *transaction, const char *key, int64_t lease)
{
    add_condition(transaction, key, "LEASE", "lease", lease);
}

static void add_step(json_t *transaction, const char *kind, json_t *request)
{
    json_array_append_new(json_object_get(transaction, "success"),
                          json_pack("{s:o}", kind, request));
}

void etcd_then_put(json_t *transaction, const char *key, struct bytes value, int64_t lease)
{
    add_step(transaction, "request_put",
             json_pack("{s:o, s:o, s:I}", "key", json_key(key), "value", json_base64(value),
                       "lease", (json_int_t)lease));
}

void etcd_then_put_json(json_t *transaction, const char *key, json_t *value, int64_t lease)
{
    char *text = json_dumps(value, JSON_COMPACT);
    CHECK(text != NULL);
    etcd_then_put(transaction, key, bytes_of_text(text), lease);
    free(text);
    json_decref(value);
}

void etcd_then_get(json_t *transaction, json_t *range)
{
    add_step(transaction, "request_range", range);
}

void etcd_then_delete(json_t *transaction, json_t *range)
{
    add_step(transaction, "request_delete_range", range);
}

bool etcd_succeeded(json_t *reply)
{
    return json_is_true(json_object_get(reply, "succeeded"));
}

json_t *etcd_gotten(json_t *reply, size_t step)
{
    return json_object_get(json_array_get(json_object_get(reply, "responses"), step),
                           "response_range");
}

int64_t etcd_revision(json_t *reply)
{
    return etcd_number(json_object_get(reply, "header"), "revision");
}

int64_t etcd_number(json_t *object, const char *field)
{
    return strtoll(json_string_value(json_object_get(object, field)) ?: "0", NULL, 10);
}
