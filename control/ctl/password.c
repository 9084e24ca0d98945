#include "control/ctl/password.h"

#include <signal.h>
#include <sodium.h>
#include <termios.h>
#include <unistd.h>

#define GENERATED_BYTES 20

void password_generate(struct password *password)
{
    unsigned char random[GENERATED_BYTES];
    randombytes_buf(random, sizeof(random));
    sodium_bin2hex(password->text, sizeof(password->text), random, sizeof(random));
    password->is_generated = true;
}

bool password_read(struct password *password, const char *path, struct failure *failure)
{
    if (strcmp(path, "-") != 0)
        return settings_read_secret(path, password->text, failure);
    if (isatty(STDIN_FILENO))
        return password_prompt(password, failure);
    return settings_read_secret_from(stdin, "standard input", password->text, failure);
}

static void on_signal(UNUSED int signal)
{
}

// A signal only interrupts the read, so that the terminal always gets its echo back.
static bool ask(int terminal, const char *question, struct password *answer)
{
    struct termios before;
    if (tcgetattr(terminal, &before) != 0)
        return false;
    struct termios quiet = before;
    quiet.c_lflag &= ~(tcflag_t)ECHO;
    struct sigaction usual;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_signal}, &usual);
    tcsetattr(terminal, TCSAFLUSH, &quiet);
    fputs(question, stderr);
    ssize_t length = read(terminal, answer->text, sizeof(answer->text) - 1);
    tcsetattr(terminal, TCSAFLUSH, &before);
    sigaction(SIGINT, &usual, NULL);
    fputc('\n', stderr);
    if (length > 0)
        answer->text[length - (answer->text[length - 1] == '\n')] = '\0';
    return length > 0;
}

bool password_prompt(struct password *password, struct failure *failure)
{
    if (!isatty(STDIN_FILENO))
        return fail_with(failure, "there is no terminal to ask on; use --password-file");
    if (!ask(STDIN_FILENO, "Password (or Enter, to generate one): ", password))
        return fail_with(failure, "no password was given");
    if (password->text[0] == '\0') {
        password_generate(password);
        return true;
    }
    struct password again = {0};
    bool agree = ask(STDIN_FILENO, "Again: ", &again) && strcmp(password->text, again.text) == 0;
    sodium_memzero(&again, sizeof(again));
    return agree || fail_with(failure, "the two passwords differ");
}

bool password_hash(const struct password *password, char hash[TENANT_HASH_SIZE],
                   struct failure *failure)
{
    size_t length = strlen(password->text);
    if (length > TENANT_MAX_PASSWORD)
        return fail_with(failure, "a tenant's password may be %d bytes long at most",
                         TENANT_MAX_PASSWORD);
    return crypto_pwhash_str(hash, password->text, length, TENANT_HASH_PASSES,
                             TENANT_HASH_MEMORY) == 0 ||
           fail_with(failure, "there is no memory to hash the password");
}
