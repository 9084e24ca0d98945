// The JSON of etcd's requests and replies. Bytes travel as base64, and 64-bit numbers as text.
#pragma once

#include <jansson.h>

#include "base/bytes.h"

#define ETCD_MAX_KEY 256

// A key, or with `end` all keys from `key` up to that one.
json_t *etcd_range(const char *key, const char *end);
// All keys that start with `folder`, which ends in a slash.
json_t *etcd_folder(const char *folder);

// A transaction with no condition and no step, to which the functions below add.
json_t *etcd_transaction(void);
// A key that does not exist has revision 0, and lease 0.
void etcd_if_revision(json_t *transaction, const char *key, int64_t revision);
void etcd_if_lease(json_t *transaction, const char *key, int64_t lease);
void etcd_then_put(json_t *transaction, const char *key, struct bytes value, int64_t lease);
// These take `value` and `range`.
void etcd_then_put_json(json_t *transaction, const char *key, json_t *value, int64_t lease);
void etcd_then_get(json_t *transaction, json_t *range);
void etcd_then_delete(json_t *transaction, json_t *range);

bool etcd_succeeded(json_t *reply);
// The reply to a transaction's step that was a `get`.
json_t *etcd_gotten(json_t *reply, size_t step);
int64_t etcd_revision(json_t *reply);
// 0 if the field is absent.
int64_t etcd_number(json_t *object, const char *field);

json_t *json_base64(struct bytes bytes);
// The caller frees the data, which a zero byte follows. Empty unless `text` is base64.
struct bytes json_base64_value(json_t *text);
