/* Parts of vectors, and the shuffles that turn rows of NCHW arrays into vectors of channels. */
#pragma once
#include <stdbool.h>

#include "vector.h"

typedef int32_t integers __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

INLINE vector load(const float *from) { return *(const vector *)from; }
INLINE void store(float *to, vector value) { *(vector *)to = value; }

/* A mask is a range of lanes. The others load as zero, and their memory is not touched. */
#if LANES == 16 && defined(__AVX512F__)
#include <immintrin.h>
typedef __mmask16 lane_mask;
INLINE lane_mask lanes_between(int first, int end) { return (1u << end) - (1u << first); }
INLINE vector load_masked(const void *from, lane_mask mask)
{
    return _mm512_maskz_loadu_ps(mask, from);
}
INLINE void store_masked(float *to, vector value, lane_mask mask)
{
    _mm512_mask_storeu_ps(to, mask, value);
}
#elif LANES == 8 && defined(__AVX2__)
#include <immintrin.h>
typedef __m256i lane_mask;
INLINE lane_mask lanes_between(int first, int end)
{
    const integers lanes = {0, 1, 2, 3, 4, 5, 6, 7};
    return (lane_mask)((lanes >= first) & (lanes < end));
}
INLINE vector load_masked(const void *from, lane_mask mask)
{
    return _mm256_maskload_ps(from, mask);
}
INLINE void store_masked(float *to, vector value, lane_mask mask)
{
    _mm256_maskstore_ps(to, mask, value);
}
#else
typedef struct { int first, end; } lane_mask;
INLINE lane_mask lanes_between(int first, int end) { return (lane_mask){first, end}; }
static inline vector load_masked(const void *from, lane_mask mask)
{
    if (mask.end - mask.first == LANES)
        return load(from);
    vector value = {0};
    for (int lane = mask.first; lane < mask.end; lane++)
        value[lane] = *(const float *)address_of(from, lane);
    return value;
}
static inline void store_masked(float *to, vector value, lane_mask mask)
{
    for (int lane = mask.first; lane < mask.end; lane++)
        to[lane] = value[lane];
}
#endif

/* The lanes of a vector at `at` that lie in a row of `size` floats. */
INLINE lane_mask lanes_inside(int64_t at, int64_t size)
{
    return lanes_between(least(most(-at, 0), LANES), least(most(size - at, 0), LANES));
}

INLINE vector load_inside(const float *row, int64_t at, int64_t size)
{
    if (at >= 0 && at + LANES <= size)
        return load(row + at);
    return load_masked(address_of(row, at), lanes_inside(at, size));
}

/* Stores `count` lanes, or all of them. With `add`, on top of what is there. */
INLINE void store_first(float *to, vector value, int64_t count, bool add)
{
    if (count >= LANES) {
        if (add)
            value += load(to);
        store(to, value);
    } else {
        const lane_mask mask = lanes_between(0, count);
        if (add)
            value += load_masked(to, mask);
        store_masked(to, value, mask);
    }
}

/* Compilers make one instruction of each of these two loops. */
INLINE vector square_roots(vector squares)
{
    float lanes[LANES];
    store(lanes, squares);
    ROLLED for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = __builtin_sqrtf(lanes[lane]);
    return load(lanes);
}

/* Magnitudes are ordered as their bits are, with NaN above infinity. */
INLINE vector larger_magnitudes(vector magnitudes, vector values)
{
    union { vector whole; int32_t bits[LANES]; } left = {magnitudes}, right = {values};
    ROLLED for (int lane = 0; lane < LANES; lane++) {
        const int32_t bits = right.bits[lane] & INT32_MAX;
        left.bits[lane] = bits > left.bits[lane] ? bits : left.bits[lane];
    }
    return left.whole;
}

#define FOUR_LANES(pick, first) pick(first), pick(first + 1), pick(first + 2), pick(first + 3)
#if LANES == 16
#define EACH_LANE(pick) \
    FOUR_LANES(pick, 0), FOUR_LANES(pick, 4), FOUR_LANES(pick, 8), FOUR_LANES(pick, 12)
#elif LANES == 8
#define EACH_LANE(pick) FOUR_LANES(pick, 0), FOUR_LANES(pick, 4)
#else
#define EACH_LANE(pick) FOUR_LANES(pick, 0)
#endif

/* Lane i of the result is lane pick(i) of `a` and `b` in a row. */
#ifdef __clang__
#define SHUFFLE(a, b, pick) __builtin_shufflevector(a, b, EACH_LANE(pick))
#else
#define SHUFFLE(a, b, pick) __builtin_shuffle(a, b, (integers){EACH_LANE(pick)})
#endif

#define EVEN_LANES(i) (2 * (i))
/* Every third lane of three vectors: as many as the first two have, then those of the last. */
#define THIRDS_OF_TWO(i) (3 * (i) % (2 * LANES))
#define THIRDS_OF_LAST(i) (3 * (i) < 2 * LANES ? (i) : 3 * (i) - LANES)
#define ZIP_LOW(i) ((i) / 2 + (i) % 2 * LANES)
#define ZIP_HIGH(i) (ZIP_LOW(i) + LANES / 2)

/* Each of these is one instruction. A quad is four lanes, within which shuffles cost least. */
#define QUAD_ZIP_LOW(i) ((i) / 4 * 4 + (i) % 4 / 2 + (i) % 2 * LANES)
#define QUAD_ZIP_HIGH(i) (QUAD_ZIP_LOW(i) + 2)
#define QUAD_PAIRS_LOW(i) ((i) / 4 * 4 + (i) % 2 + (i) % 4 / 2 * LANES)
#define QUAD_PAIRS_HIGH(i) (QUAD_PAIRS_LOW(i) + 2)
#define EVEN_QUADS(i) ((i) / 4 * 8 + (i) % 4)
#define ODD_QUADS(i) (EVEN_QUADS(i) + 4)

/* Emulated vectors are shuffled lane by lane, which is too much code to repeat. */
#if LANES == 16 && !defined(__AVX512F__)
#define SHUFFLING static __attribute__((noinline, unused))
#else
#define SHUFFLING INLINE
#endif

SHUFFLING void transpose(vector rows[LANES])
{
    UNROLLED for (vector *four = rows; four < rows + LANES; four += 4) {
        const vector low[] = {SHUFFLE(four[0], four[1], QUAD_ZIP_LOW),
                              SHUFFLE(four[2], four[3], QUAD_ZIP_LOW)};
        const vector high[] = {SHUFFLE(four[0], four[1], QUAD_ZIP_HIGH),
                               SHUFFLE(four[2], four[3], QUAD_ZIP_HIGH)};
        four[0] = SHUFFLE(low[0], low[1], QUAD_PAIRS_LOW);
        four[1] = SHUFFLE(low[0], low[1], QUAD_PAIRS_HIGH);
        four[2] = SHUFFLE(high[0], high[1], QUAD_PAIRS_LOW);
        four[3] = SHUFFLE(high[0], high[1], QUAD_PAIRS_HIGH);
    }
#if LANES > 4
    UNROLLED for (int round = 1; round <= LANES / 8; round++)
        UNROLLED for (int row = 0; row < LANES; row++)
            if (!(row & 4 * round)) {
                const vector a = rows[row], b = rows[row + 4 * round];
                rows[row] = SHUFFLE(a, b, EVEN_QUADS);
                rows[row + 4 * round] = SHUFFLE(a, b, ODD_QUADS);
            }
#endif
}

/* Up to LANES rows of an array, of which one vector takes a float each. */
struct lane_rows {
    int64_t step, count;
    int64_t ahead; /* where the rows that come next lie, which are prefetched */
};

/* Reads floats `at` to `at + count` of rows of `size` floats into `count` vectors. Whatever lies
 * outside the rows is zero. Up to LANES - 1 more vectors are overwritten. */
INLINE void rows_to_vectors(const float *from, struct lane_rows rows, int64_t at, int64_t count,
                            int64_t size, vector *vectors)
{
    for (const int64_t end = at + count; at < end; at += LANES, vectors += LANES) {
        const lane_mask mask = lanes_inside(at, size);
        vector block[LANES];
        int64_t offset = at;
        UNROLLED for (int lane = 0; lane < LANES; lane++, offset += rows.step) {
            block[lane] = (vector){0};
            if (lane < rows.count) {
                block[lane] = load_masked(address_of(from, offset), mask);
                __builtin_prefetch(address_of(from, offset + rows.ahead), 0, 2);
            }
            OPAQUE(offset);
        }
        transpose(block);
        UNROLLED for (int lane = 0; lane < LANES; lane++)
            vectors[lane] = block[lane];
    }
}

/* The reverse: `count` vectors that lie `step` floats apart. Up to LANES - 1 more are read. */
INLINE void vectors_to_rows(const float *vectors, int64_t step, int64_t count, float *to,
                            struct lane_rows rows, bool add)
{
    for (int64_t at = 0; at < count; at += LANES, vectors += LANES * step) {
        vector block[LANES];
        UNROLLED for (int lane = 0; lane < LANES; lane++)
            block[lane] = load(vectors + lane * step);
        transpose(block);
        int64_t offset = at;
        UNROLLED for (int lane = 0; lane < LANES; lane++, offset += rows.step) {
            if (lane < rows.count) {
                store_first(to + offset, block[lane], count - at, add);
                __builtin_prefetch(address_of(to, offset + rows.ahead), 0, 2);
            }
            OPAQUE(offset);
        }
    }
}
