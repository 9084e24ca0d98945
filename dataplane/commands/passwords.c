#include "commands/passwords.h"

#include <sys/resource.h>
#include <unistd.h>

#include "commands/server.h"

// Where it has to share a CPU with a core, the core comes first.
#define NICENESS 5

void passwords_init(struct passwords *passwords)
{
    CHECK(sem_init(&passwords->guesses, 0, 0) == 0);
    crypto_generichash_keygen(passwords->key);
    for (unsigned tenant = 0; tenant < TENANT_MAX_COUNT; tenant++)
        passwords->of[tenant].epoch = 1;
}

static void check(struct password_state *state)
{
    if (crypto_pwhash_str_verify(state->hash, state->guess, state->guess_length) != 0) {
        state->last_wrong = state->guess_digest.words[0];
    } else if (state->right_epoch != state->guess_epoch) {
        state->right = state->guess_digest;
        atomic_store_explicit(&state->right_epoch, state->guess_epoch, memory_order_release);
    }
    sodium_memzero(state->guess, sizeof(state->guess));
    state->stage = GUESS_NONE;
    state->checks_done++;
}

static void *check_guesses(void *context)
{
    struct server *server = context;
    struct passwords *passwords = &server->passwords;
    setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, 0) + NICENESS);
    for (unsigned tenant = 0;;) {
        if (sem_wait(&passwords->guesses) != 0)
            continue;
        if (passwords->stopping)
            return NULL;
        do
            tenant = (tenant + 1) % TENANT_MAX_COUNT;
        while (passwords->of[tenant].stage != GUESS_WAITING);
        check(&passwords->of[tenant]);
        passwords->checks_done++;
        for (unsigned core = 0; core < server->core_count; core++)
            server->cores[core].transport->ops->wake(server->cores[core].transport);
    }
}

void passwords_start(struct server *server)
{
    CHECK(pthread_create(&server->passwords.thread, NULL, check_guesses, server) == 0);
    pthread_setname_np(server->passwords.thread, "passwords");
}

void passwords_stop(struct server *server)
{
    server->passwords.stopping = true;
    sem_post(&server->passwords.guesses);
    pthread_join(server->passwords.thread, NULL);
}

static struct password_digest digest_of(const struct passwords *passwords, unsigned tenant,
                                        struct bytes guess)
{
    uint64_t secret[] = {tenant, passwords->of[tenant].epoch};
    struct password_digest digest;
    crypto_generichash_state hash;
    crypto_generichash_init(&hash, passwords->key, sizeof(passwords->key), sizeof(digest));
    crypto_generichash_update(&hash, (const uint8_t *)secret, sizeof(secret));
    crypto_generichash_update(&hash, (const uint8_t *)guess.data, guess.length);
    crypto_generichash_final(&hash, (uint8_t *)&digest, sizeof(digest));
    return digest;
}

enum verdict password_judge(struct server *server, unsigned tenant, struct bytes guess)
{
    struct password_state *state = &server->passwords.of[tenant];
    if (guess.length > TENANT_MAX_PASSWORD)
        return PASSWORD_WRONG;
    struct password_digest digest = digest_of(&server->passwords, tenant, guess);
    if (atomic_load_explicit(&state->right_epoch, memory_order_acquire) == state->epoch)
        return sodium_memcmp(&digest, &state->right, sizeof(digest)) == 0 ? PASSWORD_RIGHT
                                                                          : PASSWORD_WRONG;
    if (state->last_wrong == digest.words[0])
        return PASSWORD_WRONG;
    if (atomic_compare_exchange_strong(&state->stage, &(unsigned){GUESS_NONE},
                                       GUESS_BEING_WRITTEN)) {
        state->guess_epoch = state->epoch;
        state->guess_digest = digest;
        state->guess_length = guess.length;
        memcpy(state->guess, guess.data, guess.length);
        memcpy(state->hash, server->tenants.all[tenant].spec.password_hash, sizeof(state->hash));
        state->stage = GUESS_WAITING;
        sem_post(&server->passwords.guesses);
    }
    return PASSWORD_UNDECIDED;
}
