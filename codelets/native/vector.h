/* Vectors of LANES floats, and control over the loops that work on them. */
#pragma once

#ifndef LANES
#define LANES 4
#endif

typedef float vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
enum { LINE_FLOATS = 16 };

#define INLINE static inline __attribute__((always_inline))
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
