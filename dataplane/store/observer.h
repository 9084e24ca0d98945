// What a store tells and asks the replication above it. A lone node's stores have no observer.
#pragma once

#include "store/entry.h"

// The expiry of a key that is still arriving in pieces. It is long past, so no client sees the key.
#define EXPIRY_UNFINISHED 0

struct key;
struct keyspace;

struct store_observer {
    // A key is about to be made. Returns its entry's `generation`. It may borrow one page.
    unsigned (*enter)(struct store_observer *observer, struct keyspace *keyspace,
                      struct bytes name);
    // A key is about to be removed, for any reason.
    void (*leave)(struct store_observer *observer, const struct key *key);
    // Before `leave`, if the reason is eviction or expiry.
    void (*drop)(struct store_observer *observer, const struct key *key);
    // Some, but not all, of a collection's elements are about to be removed by rank.
    void (*cut)(struct store_observer *observer, size_t first, size_t count);
    // All of the keyspace's keys have gone at once, with no `leave`.
    void (*reset)(struct store_observer *observer, struct keyspace *keyspace);

    // Whether the key's slot was emptied after it was made. Asked only while `void_count` is not 0.
    bool (*is_void)(const struct store_observer *observer, const struct keyspace *keyspace,
                    const struct entry *entry);
    // Removes some void keys; if `must_pay`, only where they are many. False if it had none to
    // seek.
    bool (*purge)(struct store_observer *observer, bool must_pay);
    // False for a key that is a copy of another node's, which alone may list it or expire it.
    bool (*leads)(const struct store_observer *observer, const struct entry *entry);
    // How many of the keyspace's keys it leads.
    size_t (*count_led)(const struct store_observer *observer, const struct keyspace *keyspace);
};
