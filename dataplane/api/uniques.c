#include "api/uniques.h"

#include <math.h>
#include <sys/param.h>

// A record's first text is either every register, or the index (2 bytes, low first) and the rank
// of each that is set.
enum {
    NUMBER_PRECISION,
    NUMBER_IS_SPARSE,
};

#define SPARSE_SIZE 3

void uniques_write(struct summary_writer *writer, struct bytes tenant, const uint8_t *registers,
                   unsigned precision)
{
    size_t size = (size_t)1 << precision;
    uint8_t sparse[UNIQUES_FINE_SIZE + SPARSE_SIZE];
    size_t length = 0;
    for (size_t i = 0; i < size && length < size; i++) {
        sparse[length] = (uint8_t)i;
        sparse[length + 1] = (uint8_t)(i >> 8);
        sparse[length + 2] = registers[i];
        length += registers[i] != 0 ? SPARSE_SIZE : 0;
    }
    bool is_sparse = length < size;
    struct summary_record record = {
        .kind = SUMMARY_UNIQUES,
        .tenant = tenant,
        .numbers = {[NUMBER_PRECISION] = precision, [NUMBER_IS_SPARSE] = is_sparse},
        .texts = {{(const char *)(is_sparse ? sparse : registers), MIN(length, size)}},
    };
    if (length > 0)
        summary_write(writer, &record);
}

unsigned uniques_precision(const struct summary_record *record)
{
    uint64_t precision = record->numbers[NUMBER_PRECISION];
    if (precision < UNIQUES_LEAST_PRECISION || precision > UNIQUES_FINE_PRECISION)
        return 0;
    bool is_whole =
        record->numbers[NUMBER_IS_SPARSE] || record->texts[0].length == (size_t)1 << precision;
    return is_whole ? precision : 0;
}

void uniques_fold(uint8_t *to, unsigned to_precision, const uint8_t *from, unsigned from_precision)
{
    unsigned shift = from_precision - to_precision;
    for (size_t i = 0; i < (size_t)1 << to_precision; i++) {
        uint8_t rank = to == from ? 0 : to[i];
        for (size_t j = i << shift; j < (i + 1) << shift; j++)
            rank = MAX(rank, from[j]);
        to[i] = rank;
    }
}

void uniques_absorb(uint8_t *registers, unsigned precision, const struct summary_record *record)
{
    unsigned own_precision = uniques_precision(record);
    const uint8_t *data = (const uint8_t *)record->texts[0].data;
    if (!record->numbers[NUMBER_IS_SPARSE]) {
        uniques_fold(registers, precision, data, own_precision);
        return;
    }
    for (size_t at = 0; at + SPARSE_SIZE <= record->texts[0].length; at += SPARSE_SIZE) {
        size_t index = (size_t)(data[at] | data[at + 1] << 8) >> (own_precision - precision);
        if (index >> precision == 0)
            registers[index] = MAX(registers[index], data[at + 2]);
    }
}

// x + the sum over k >= 1 of x^(2^k) 2^(k-1)
static double sigma(double x)
{
    double sum = x;
    for (int k = 0; x > 0; k++) {
        x *= x;
        sum += ldexp(x, k);
    }
    return sum;
}

// Ertl's improved estimator (2017), which needs no bias table at any count. Its correction for full
// registers is left out: they take 2^40 keys each.
double uniques_estimate(const uint8_t *registers, unsigned precision)
{
    size_t size = (size_t)1 << precision;
    size_t with_rank[UNIQUES_MAX_RANK + 1] = {0};
    for (size_t i = 0; i < size; i++)
        with_rank[MIN(registers[i], UNIQUES_MAX_RANK)]++;
    if (with_rank[0] == size)
        return 0;
    double sum = (double)size * sigma((double)with_rank[0] / (double)size);
    for (int rank = 1; rank <= UNIQUES_MAX_RANK; rank++)
        sum += ldexp((double)with_rank[rank], -rank);
    return (double)size * (double)size / (2 * M_LN2 * sum);
}
