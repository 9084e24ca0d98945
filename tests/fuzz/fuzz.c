// libFuzzer's entry points. Seeds are written to the folder in SHRIKE_SEEDS, if that is set.
#include "tests/fuzz/fuzz.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

// NOLINTBEGIN(readability-identifier-naming)
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv)
{
    target_start();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    target_run((struct bytes){(const char *)data, size});
    return 0;
}
// NOLINTEND(readability-identifier-naming)

void fuzz_seed(struct bytes input)
{
    const char *folder = getenv("SHRIKE_SEEDS");
    if (folder == NULL)
        return;
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/seed-%016" PRIx64, folder,
             XXH3_64bits(input.data, input.length));
    FILE *file = fopen(path, "w");
    CHECK(file != NULL && fwrite(input.data, 1, input.length, file) == input.length);
    CHECK(fclose(file) == 0);
}

struct bytes bytes_isolate(struct bytes bytes)
{
    char *copy = malloc(bytes.length);
    CHECK(copy != NULL);
    return (struct bytes){memcpy(copy, bytes.data, bytes.length), bytes.length};
}

void seed_add(struct seed *seed, const void *data, size_t length)
{
    CHECK(length <= sizeof(seed->data) - seed->length);
    memcpy(seed->data + seed->length, data, length);
    seed->length += length;
}

void seed_add_byte(struct seed *seed, uint8_t byte)
{
    seed_add(seed, &byte, sizeof(byte));
}

void seed_add_field(struct seed *seed, struct bytes field)
{
    uint16_t length = field.length;
    seed_add(seed, &length, sizeof(length));
    seed_add(seed, field.data, field.length);
}

void seed_finish(struct seed *seed)
{
    fuzz_seed((struct bytes){seed->data, seed->length});
    seed->length = 0;
}
