// A customer of the cache, with a keyspace and limits of its own.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TENANT_MAX_NAME 63
#define TENANT_MAX_PASSWORD 256
#define TENANT_HASH_SIZE 128
// Argon2id's costs: the one of OWASP's equal choices that needs least memory.
#define TENANT_HASH_PASSES 5
#define TENANT_HASH_MEMORY (UINT64_C(7) << 20)
// The user `default` is the operator's, and has number 0. Numbers mean nothing on another box.
#define TENANT_DEFAULT 0
#define TENANT_MAX_COUNT 1024

// A limit of 0 is no limit.
struct tenant_spec {
    char name[TENANT_MAX_NAME + 1];       // letters, digits, '.', '_' and '-'
    char password_hash[TENANT_HASH_SIZE]; // from crypto_pwhash_str
    uint64_t generation; // if it changes, the tenant was removed and added again: its keys go
    uint64_t memory;
    uint64_t rate; // requests a second
    uint64_t connections;
    bool read_only;
};

// Every tenant but `default`.
struct tenant_list {
    unsigned count;
    struct tenant_spec tenants[TENANT_MAX_COUNT - 1];
};
