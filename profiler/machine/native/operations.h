/* Loops that each time one kind of instruction, or two side by side. They are assembly, so that
 * every compiler gives the same instructions. operations.c has their shapes, and each
 * architecture's operations_*.h the instructions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A round of `run` has `count` instructions of `kind`, and `other_count` of `other`. */
struct operation_loop {
    const char *measure; /* "latency", "throughput", "mix" or "split". */
    const char *kind, *other;
    int element_bits, vector_bits; /* 0 for any element, and for scalars. */
    int count, other_count;
    int isa; /* The architecture's own number for the extensions that it needs. */
    void (*run)(size_t rounds, void *operands);
};

/* More would let a chain of divides reach the denormals. */
#define MOST_OPERATION_ROUNDS 4096

/* What the loops find in memory. The assembly names the fields by the offsets below. */
struct operands {
    float start32[16], factor32[16];
    double start64[8], factor64[8];
    int32_t indices32[16];
    int64_t indices64[8];
    char loaded[1024], stored[1024];
} __attribute__((aligned(64)));

#define START_32 "0"
#define FACTOR_32 "64"
#define START_64 "128"
#define FACTOR_64 "192"
#define START_0 START_32
#define FACTOR_0 FACTOR_32
#define INDICES_32 "256"
#define INDICES_64 "320"
#define LOADED "384"
#define STORED "1408"

/* NULL past the last. Only those that suit this CPU may be run. */
const struct operation_loop *operation_loop_at(size_t index);
bool suits_this_cpu(const struct operation_loop *loop);
void fill_operands(struct operands *operands);

/* BRANCHES_PER_ROUND branches a round, each on a bit of `(random & keep) | set`. */
#define BRANCHES_PER_ROUND 32
void branch_on_bits(size_t rounds, uint64_t seed, uint64_t keep, uint64_t set);
