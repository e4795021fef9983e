/* The one-dimensional transforms of F(m, 3), made from the points at which they interpolate:
 * pairs ±a, infinity and, for even m, zero. They are stored in that order. The two points of a
 * pair share an even and an odd part, which halves the work.
 *
 * `tile` (m) is a constant wherever these are inlined, so every coefficient folds to a number. */
#pragma once
#include <stdbool.h>

#include "../../native/vector.h"

enum { MAX_TILE = 7, MAX_PATCH = MAX_TILE + 2, MAX_PAIRS = 4 };
enum { TAPS = 3, FILTER_FLOATS = TAPS * TAPS };

INLINE int pair_count(int tile) { return (tile + 1) / 2; }
INLINE bool has_zero(int tile) { return tile % 2 == 0; }

/* Near-reciprocal points keep the rounding error low; short fractions keep coefficients exact. */
INLINE float point(int tile, int pair)
{
    static const float points[MAX_PAIRS][MAX_PAIRS] = {
        {1}, {0.625f, 1.5f}, {0.5f, 1, 2}, {0.25f, 0.6875f, 1.125f, 2}};
    return points[pair_count(tile) - 1][pair];
}

/* The product of (x² − a²) over the pairs but `skipped`, with x^k standing for `values[k]`. */
INLINE vector vanishing(const vector *values, int tile, int skipped)
{
    float coefficients[MAX_PAIRS + 1] = {1}; /* highest power first */
    int degree = 0;
    UNROLLED for (int pair = 0; pair < pair_count(tile); pair++) {
        if (pair == skipped)
            continue;
        degree++;
        UNROLLED for (int term = MAX_PAIRS; term > 0; term--)
            coefficients[term] -= point(tile, pair) * point(tile, pair) * coefficients[term - 1];
    }
    vector sum = values[2 * degree];
    UNROLLED for (int term = 1; term <= MAX_PAIRS; term++)
        if (term <= degree)
            sum += coefficients[term] * values[2 * (degree - term)];
    return sum;
}

/* m + 2 pixels to m + 2 points. */
INLINE void transform_pixels(const vector *pixels, vector *points, int tile)
{
    const vector *shifted = pixels + has_zero(tile);
    UNROLLED for (int pair = 0; pair < pair_count(tile); pair++) {
        const vector low = vanishing(shifted, tile, pair);
        const vector high = vanishing(shifted + 1, tile, pair);
        points[2 * pair] = high + point(tile, pair) * low;
        points[2 * pair + 1] = high - point(tile, pair) * low;
    }
    points[2 * pair_count(tile)] = vanishing(shifted, tile, -1);
    if (has_zero(tile))
        points[tile + 1] = vanishing(pixels, tile, -1);
}

/* The reciprocal of the divisor in Lagrange's formula at `x`, which is zero or of a pair. */
INLINE float lagrange_factor(int tile, double x)
{
    double divisor = x == 0 ? 1 : has_zero(tile) ? 2 * x * x : 2 * x;
    UNROLLED for (int pair = 0; pair < pair_count(tile); pair++) {
        const double a = point(tile, pair);
        divisor *= x * x == a * a ? 1 : x * x - a * a;
    }
    return 1 / divisor;
}

/* 3 taps to m + 2 points. The divisions go here, where they cost least. */
INLINE void transform_taps(const vector *taps, vector *points, int tile)
{
    UNROLLED for (int pair = 0; pair < pair_count(tile); pair++) {
        const float a = point(tile, pair);
        const vector even = taps[0] + a * a * taps[2], odd = a * taps[1];
        points[2 * pair] = (even + odd) * lagrange_factor(tile, a);
        points[2 * pair + 1] = (even - odd) * lagrange_factor(tile, -a);
    }
    points[2 * pair_count(tile)] = taps[2];
    if (has_zero(tile))
        points[tile + 1] = taps[0] * lagrange_factor(tile, 0);
}

/* m + 2 points to 3 taps, for the weights pass. */
INLINE void transpose_of_taps(const vector *points, vector *taps, int tile)
{
    taps[2] = points[2 * pair_count(tile)];
    UNROLLED for (int pair = 0; pair < pair_count(tile); pair++) {
        const float a = point(tile, pair), factor = lagrange_factor(tile, a);
        const vector sum = points[2 * pair] + points[2 * pair + 1];
        const vector difference = points[2 * pair] - points[2 * pair + 1];
        const vector even = has_zero(tile) ? sum : difference;
        const vector odd = has_zero(tile) ? difference : sum;
        taps[0] = pair == 0 ? factor * even : taps[0] + factor * even;
        taps[1] = pair == 0 ? a * factor * odd : taps[1] + a * factor * odd;
        taps[2] += a * a * factor * even;
    }
    if (has_zero(tile))
        taps[0] += points[tile + 1] * lagrange_factor(tile, 0);
}

/* m + 2 points to m pixels: pixel k is the sum of each point's value times its k-th power. */
INLINE void transform_sums(const vector *points, vector *pixels, int tile)
{
    UNROLLED for (int pair = 0; pair < pair_count(tile); pair++) {
        const vector even = points[2 * pair] + points[2 * pair + 1];
        const vector odd = points[2 * pair] - points[2 * pair + 1];
        float power = 1;
        UNROLLED for (int pixel = 0; pixel < tile; pixel++, power *= point(tile, pair)) {
            const vector part = pixel % 2 ? odd : even;
            pixels[pixel] = pair == 0 ? power * part : pixels[pixel] + power * part;
        }
    }
    pixels[tile - 1] += points[2 * pair_count(tile)];
    if (has_zero(tile))
        pixels[0] += points[tile + 1];
}

/* m pixels of the output's gradient to m + 2 points, for the weights pass. */
INLINE void transpose_of_sums(const vector *pixels, vector *points, int tile)
{
    UNROLLED for (int pair = 0; pair < pair_count(tile); pair++) {
        const float a = point(tile, pair);
        vector parts[2] = {pixels[0], pixels[1]}; /* The odd one lacks a factor of a. */
        float power = 1;
        UNROLLED for (int pixel = 2; pixel < tile; pixel++) {
            power *= pixel % 2 ? 1 : a * a;
            parts[pixel % 2] += power * pixels[pixel];
        }
        points[2 * pair] = parts[0] + a * parts[1];
        points[2 * pair + 1] = parts[0] - a * parts[1];
    }
    points[2 * pair_count(tile)] = pixels[tile - 1];
    if (has_zero(tile))
        points[tile + 1] = pixels[0];
}
