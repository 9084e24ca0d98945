// Checks tenants' passwords. Argon2 takes many milliseconds, so a thread of its own runs it.
//
// A tenant has room for one guess, and the thread takes tenants in turn, so a storm of guesses at
// one delays another by a single check. Once the right password has been seen, its keyed digest
// decides every later guess at once, right or wrong.
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <sodium.h>

#include "api/tenant.h"
#include "base/bytes.h"

// What the thread takes while it checks: Argon2's memory and a stack.
#define PASSWORDS_MEMORY (TENANT_HASH_MEMORY + ((size_t)128 << 10))

struct server;

struct password_digest {
    uint64_t words[2];
};

enum guess_stage {
    GUESS_NONE,
    GUESS_BEING_WRITTEN,
    GUESS_WAITING,
};

struct password_state {
    uint64_t epoch; // rises with each new hash; changed under every store

    _Atomic uint64_t right_epoch; // its release pairs with the acquire of those who read `right`
    struct password_digest right;
    _Atomic uint32_t checks_done;
    _Atomic uint64_t last_wrong; // a digest's first word

    // The rest belongs to whoever set `stage`, until the thread takes it as GUESS_WAITING.
    _Atomic unsigned stage;
    uint32_t guess_length;
    uint64_t guess_epoch;
    struct password_digest guess_digest;
    char hash[TENANT_HASH_SIZE];
    char guess[TENANT_MAX_PASSWORD];
};

struct passwords {
    _Atomic uint64_t checks_done;
    _Atomic bool stopping;
    sem_t guesses;
    pthread_t thread;
    uint8_t key[crypto_generichash_KEYBYTES];
    struct password_state of[TENANT_MAX_COUNT];
};

void passwords_init(struct passwords *passwords);
// The thread runs on the caller's CPUs, and wakes the cores after each check.
void passwords_start(struct server *server);
void passwords_stop(struct server *server);

enum verdict {
    PASSWORD_RIGHT,
    PASSWORD_WRONG,
    PASSWORD_UNDECIDED, // ask again once the tenant's `checks_done` has risen
};

// Any store is held.
enum verdict password_judge(struct server *server, unsigned tenant, struct bytes guess);
