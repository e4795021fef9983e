/* The matrix product that every direct pass on NCHW arrays comes down to:
 *
 *     results[row][column] = Σ scalars[row + term.scalars] × vectors[term.vectors + column]
 *
 *        a row                    a column           a term
 *   fp   output channel           pixel              input channel and tap
 *   bp   input channel and tap    pixel              output channel and tap
 *        across                                      down
 *   wu   output channel           channel and tap    pixel
 *
 * So its rows are those of the NCHW or KCRS result, and the scalars need no transposing. */
#pragma once
#include "../lanes.h"

struct term {
    int64_t scalars, vectors;
};

struct product {
    const float *scalars;
    int64_t rows;
    int64_t group_rows, group_step; /* the rows of a group start one float apart */
    const float *vectors;           /* which can be read up to a whole vector */
    int64_t columns;
    const struct term *terms, *end_term;
    bool has_contiguous_terms, has_contiguous_rows; /* whether the scalars lie so */
    float *results;
    int64_t result_step;
    bool add;
};

/* Computes every column as a lane. nchw_product is built on it. */
HIDDEN void nchw_multiply_strips(const struct product *);

/* Returns true if a scalar may not be finite, which would turn the padding's zeros into NaNs. */
HIDDEN bool nchw_product(const struct product *);

/* Copies rows of `floats` each, and fills up their last vector with zeros. */
HIDDEN void nchw_copy_rows(const float *from, int64_t from_step, int64_t rows, int64_t floats,
                           float *to, int64_t to_step);
