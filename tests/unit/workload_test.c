// The parts of shrike-gen whose faults would bend a measurement without failing it.
#include <math.h>
#include <stdlib.h>

#include "base/decimal.h"
#include "base/random.h"
#include "tests/bench/histogram.h"
#include "tests/bench/workload.h"
#include "tests/unit/unit.h"

TEST(quantiles_are_within_their_precision)
{
    struct histogram *histogram = calloc(1, sizeof(*histogram));
    assert_int_equal(histogram_quantile(histogram, 0.5), 0);
    uint64_t seed = 1;
    for (int i = 0; i < 2000; i++) {
        uint64_t value = random_next(&seed) >> i % 64;
        *histogram = (struct histogram){0};
        histogram_add(histogram, value);
        assert_in_range(histogram_quantile(histogram, 0.5) - value, 0, value / 64);
    }
    *histogram = (struct histogram){0};
    for (uint64_t value = 1; value <= 100000; value++)
        histogram_add(histogram, value);
    assert_in_range(histogram_quantile(histogram, 0.5), 50000, 50800);
    assert_in_range(histogram_quantile(histogram, 0.99), 99000, 100600);
    free(histogram);
}

static int descending(const void *a, const void *b)
{
    return *(const int *)b - *(const int *)a;
}

TEST(keys_follow_zipfs_law)
{
    enum {
        KEYS = 50,
        DRAWS = 500000
    };
    const double alphas[] = {0, 0.3, 1.21, 2.1};
    for (size_t i = 0; i < COUNT_OF(alphas); i++) {
        struct key_picker picker;
        key_picker_init(&picker, KEYS, alphas[i], 1);
        int counts[KEYS] = {0};
        for (int draw = 0; draw < DRAWS; draw++)
            counts[key_pick(&picker)]++;
        key_picker_free(&picker);

        qsort(counts, KEYS, sizeof(counts[0]), descending);
        double sum = 0;
        for (int rank = 1; rank <= KEYS; rank++)
            sum += pow(rank, -alphas[i]);
        for (int rank = 1; rank <= KEYS; rank++) {
            double expected = DRAWS * pow(rank, -alphas[i]) / sum;
            assert_true(fabs(counts[rank - 1] - expected) < 5 * sqrt(expected));
        }
    }
}

static struct workload_spec id_spec(uint64_t keys)
{
    return (struct workload_spec){
        .commands = {1, {"X <id>"}}, .keys = keys, .length = 800, .gap_ms = 100000, .seed = 1};
}

static int64_t next_id(struct workload *workload, uint32_t *key)
{
    char text[64];
    struct request request = workload_next(workload);
    workload_write(workload, &request, text);
    *key = request.key;
    int64_t id;
    assert_true(decimal_parse((struct bytes){text + request.pattern->blanks[0].at, ID_WIDTH}, &id));
    return id;
}

TEST(each_list_gets_rising_ids_a_gap_apart)
{
    enum {
        KEYS = 100,
        ROUNDS = 5000
    };
    struct workload_spec spec = id_spec(KEYS);
    struct workload workload;
    struct failure failure;
    assert_true(workload_init(&workload, &spec, false, &failure));
    int64_t first_ms = (int64_t)workload_clock_ms(&workload);
    int64_t newest[KEYS] = {0};
    int64_t counts[KEYS] = {0};
    for (int i = 0; i < KEYS * ROUNDS; i++) {
        uint32_t key;
        int64_t id = next_id(&workload, &key);
        assert_true(id > newest[key]);
        assert_in_range(id & 4095, 0, 7);
        newest[key] = id;
        counts[key]++;
    }
    for (int key = 0; key < KEYS; key++)
        assert_in_range(((newest[key] >> 22) - first_ms) / counts[key], 90000, 110000);
    workload_free(&workload);
}

TEST(ids_keep_their_width_when_the_clock_wraps)
{
    struct workload_spec spec = id_spec(1);
    spec.clock_ms = CLOCK_END_MS - 1000000;
    spec.late_percent = 50;
    struct workload workload;
    struct failure failure;
    assert_true(workload_init(&workload, &spec, false, &failure));
    uint32_t key;
    for (int i = 0; i < 100; i++)
        assert_in_range(next_id(&workload, &key) >> 22, CLOCK_FIRST_MS, CLOCK_END_MS - 1);
    assert_true(workload_clock_ms(&workload) < spec.clock_ms);
    workload_free(&workload);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantiles_are_within_their_precision),
        cmocka_unit_test(keys_follow_zipfs_law),
        cmocka_unit_test(each_list_gets_rising_ids_a_gap_apart),
        cmocka_unit_test(ids_keep_their_width_when_the_clock_wraps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
