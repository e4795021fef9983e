/* Vectors of LANES floats, and control over the loops that work on them. */
#pragma once
#include <stdint.h>

#ifndef LANES
#define LANES 4
#endif

typedef float vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
enum { LINE_FLOATS = 16 };
enum { PREFETCHED_FLOATS = 1024 }; /* how far ahead a plain copy fetches */

#define INLINE static inline __attribute__((always_inline))
#define HIDDEN __attribute__((visibility("hidden")))
#define STAGE __attribute__((noinline)) /* for a function that keeps its own row in a profile */
#define ROLLED _Pragma("GCC unroll 1")

/* Given a count, clang unrolls before inlining makes the bounds constant, and stays in memory. */
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

/* On aarch64 GCC schedules before it allocates registers: it hoists the loads, then spills. */
#if defined(__aarch64__) && !defined(__clang__)
#pragma GCC optimize("no-schedule-insns")
#endif

INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t ceil_div(int64_t count, int64_t size) { return (count + size - 1) / size; }
INLINE int64_t round_up(int64_t count, int64_t size) { return ceil_div(count, size) * size; }

/* Steps of an odd number of cache lines spread over all the sets of a cache. */
INLINE int64_t skewed(int64_t floats) { return (ceil_div(floats, LINE_FLOATS) | 1) * LINE_FLOATS; }

/* An address that may lie outside the array, where a pointer may not. */
INLINE void *address_of(const float *array, int64_t offset)
{
    return (void *)((uintptr_t)array + (uintptr_t)offset * sizeof(float));
}

INLINE void prefetch(const float *array, int64_t offset)
{
    __builtin_prefetch(address_of(array, offset));
}

INLINE vector fused(vector sum, vector left, vector right)
{
#if defined(__FMA__) && (LANES < 16 || defined(__AVX512F__))
    /* GCC would pick forms that overwrite a factor, then shuffle and spill the sums. */
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(left), "v"(right));
    return sum;
#else
    return sum + left * right;
#endif
}

/* Hides a value's origin. Otherwise compilers trade one shared index for a pointer per row. */
#define OPAQUE(value) __asm__("" : "+r"(value))

INLINE float sum_of_lanes(vector sums)
{
    typedef float quad __attribute__((vector_size(16)));
    const union { vector whole; quad part[LANES / 4]; } split = {sums};
    quad total = split.part[0];
    UNROLLED for (int part = 1; part < LANES / 4; part++)
        total += split.part[part];
    return (total[0] + total[2]) + (total[1] + total[3]);
}
