// Counts distinct keys: HyperLogLog, with 2^precision registers of one byte. The top bits of a hash
// choose the register and the low bits give the rank, so registers fold to any lower precision.
// The standard error is 1.04 / sqrt(registers): 0.57% at the fine precision.
#pragma once

#include "api/summary.h"

#define UNIQUES_FINE_PRECISION 15
#define UNIQUES_FINE_SIZE ((size_t)1 << UNIQUES_FINE_PRECISION)
#define UNIQUES_LEAST_PRECISION 4
#define UNIQUES_MAX_RANK 41

static inline size_t uniques_register(uint64_t hash, unsigned precision)
{
    return hash >> (64 - precision);
}

static inline uint8_t uniques_rank(uint64_t hash)
{
    return (uint8_t)(__builtin_ctzll(hash | UINT64_C(1) << (UNIQUES_MAX_RANK - 1)) + 1);
}

// Writes a SUMMARY_UNIQUES record, unless all registers are 0.
void uniques_write(struct summary_writer *writer, struct bytes tenant, const uint8_t *registers,
                   unsigned precision);
// 0 if the record is damaged.
unsigned uniques_precision(const struct summary_record *record);
// `precision` is not above the record's.
void uniques_absorb(uint8_t *registers, unsigned precision, const struct summary_record *record);
// `to` may be `from`. Its precision is not the higher one.
void uniques_fold(uint8_t *to, unsigned to_precision, const uint8_t *from, unsigned from_precision);
double uniques_estimate(const uint8_t *registers, unsigned precision);
