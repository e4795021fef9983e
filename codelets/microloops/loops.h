/* Each function is one loop of `trips` iterations over `data`, which is aligned to 64 bytes and
 * holds at least 1 KiB. What it returns depends on every iteration, and is its next `state`. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef float vector __attribute__((vector_size(4 * LANES), may_alias));

/* Each loop's name, and the bytes of `data` that one trip advances through. */
#define LOOPS(X)                                                                                   \
    X(integer_multiply_chain, 0)                                                                   \
    X(add_chain, 0)                                                                                \
    X(multiply_add_chain, 0)                                                                       \
    X(divide_chain, 0)                                                                             \
    X(square_root_chain, 0)                                                                        \
    X(pointer_chase, 0)                                                                            \
    X(scalar_peak, 0)                                                                              \
    X(vector_peak, 0)                                                                              \
    X(vector_divide, sizeof(vector))                                                               \
    X(integer_divide, sizeof(uint32_t))                                                            \
    X(scalar_sum, sizeof(float))                                                                   \
    X(scalar_maximum, sizeof(float))                                                               \
    X(vector_dot, 2 * sizeof(vector))                                                              \
    X(stream_sum, 8 * sizeof(vector))                                                              \
    X(stream_fill, 4 * sizeof(vector))                                                             \
    X(stream_triad, 3 * sizeof(vector))                                                            \
    X(strided_sum, 64)

#define DECLARE(name, bytes) uint64_t name(void *data, size_t trips, uint64_t state);
LOOPS(DECLARE)
