#include "base/random.h"
#include "store/id_unpack.h"
#include "tests/unit/store_fixture.h"

#define MOST 60

typedef void unpacker(const struct id_block *block, enum side side, uint64_t dense, unsigned bit,
                      size_t count, int64_t *ids);

static void check_both_ways(unpacker *unpack, const struct id_block *block, const int64_t *ids,
                            size_t count)
{
    struct codec codec = codec_of(block->code, ids[0]);
    int64_t read[MOST];
    unpack(block, LEFT, squeeze(&codec, ids[0]), block->block.start, count - 1, read);
    assert_memory_equal(read, ids + 1, (count - 1) * sizeof(*ids));
    unpack(block, RIGHT, squeeze(&codec, ids[count - 1]), block->block.end, count - 1, read);
    assert_memory_equal(read, ids, (count - 1) * sizeof(*ids));
}

TEST(both_unpackers_return_the_ids_at_every_width)
{
    struct store *store = fixture_store(16 * MB);
    uint64_t seed = 9;
    for (size_t round = 0; round < 20000; round++) {
        size_t count = 2 + random_below(&seed, MOST - 1);
        uint64_t varying = UINT64_MAX >> round % 64 & ~(UINT64_C(0xff) << round % 23);
        uint64_t constant = random_next(&seed) & ~varying;
        int64_t ids[MOST] = {0};
        for (size_t i = 0; i < count; i++)
            ids[i] = (int64_t)(constant | (random_next(&seed) & varying));
        struct id_code code = id_code_for(ids, count);
        fixture_reserve(store, ARENA_PAGE_SIZE, false);
        struct block *block = id_block_create(&store->arena, code, ids, count,
                                              id_block_size(code, count), round / 64 % 2);
        check_both_ways(id_unpack, (struct id_block *)block, ids, count);
        check_both_ways(id_unpack_portable, (struct id_block *)block, ids, count);
        arena_free(&store->arena, block);
    }
    region_unmap(store, 16 * MB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_unpackers_return_the_ids_at_every_width)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
