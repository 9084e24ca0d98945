// What describes a connection and seldom changes. The connections of a fleet mostly say the same,
// so those of one core share a record. Its store guards them.
#pragma once

#include "base/transport.h"

#define SESSION_MAX_NAME 127
#define SESSION_MAX_LIBRARY 63
#define SESSION_MAX_LIBRARY_VERSION 31
#define LABELS_RECENT 256

// Compared as bytes, so each text is padded with zeros.
struct labels {
    char name[SESSION_MAX_NAME + 1];
    char library[SESSION_MAX_LIBRARY + 1];
    char library_version[SESSION_MAX_LIBRARY_VERSION + 1];
    union endpoint local;
};

struct label_record {
    union {
        struct labels labels;
        struct label_record *next_free;
    };
    uint32_t users;
};

struct label_pool {
    struct label_record *free;
    size_t count;
    size_t used;
    struct label_record *recent[LABELS_RECENT]; // by hash
};

extern const struct labels no_labels;

void label_pool_add(struct label_pool *pool, void *memory, size_t size);
// Makes `*held`, which may be NULL, a record that equals `wanted`. False if none is free.
bool labels_change(struct label_pool *pool, const struct labels **held,
                   const struct labels *wanted);
void labels_drop(struct label_pool *pool, const struct labels **held);
