/* The cache-blocked direct convolution, for vectors of LANES floats.
 *
 * All three passes are sums of (scalar × vector of channels), held in a tile of registers:
 *
 *         a row of the tile   its vectors   summed over
 *   fp    output pixel        filter, K     input channels and taps
 *   bp    input pixel         filter, C     output channels and taps
 *   wu    channel and tap     gradient, K   pixels
 */
#include "conv.h"

#include <stdbool.h>
#include <stddef.h>

typedef float vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
enum { MAX_ROWS = 12, MAX_COLUMNS = 4, LINE_FLOATS = 16 };

/* Constant in each instance, so that loops over rows and columns unroll into registers. */
struct form {
    int rows, columns;
    bool dot;     /* for few channels: a column is one channel, and lanes run along the sum */
    bool strided; /* the steps along the sum are known only at run time */
};

INLINE float sum_of_lanes(vector sums)
{
    typedef float quad __attribute__((vector_size(16)));
    union { vector whole; quad part[LANES / 4]; } split = {sums};
    quad total = split.part[0];
    UNROLLED for (int part = 1; part < LANES / 4; part++)
        total += split.part[part];
    return (total[0] + total[2]) + (total[1] + total[3]);
}

INLINE void store_row(float *target, const vector *sums, bool add, struct form form)
{
    UNROLLED for (int column = 0; column < form.columns; column++) {
        if (form.dot)
            target[column] = sum_of_lanes(sums[column]) + (add ? target[column] : 0);
        else if (add)
            ((vector *)target)[column] += sums[column];
        else
            ((vector *)target)[column] = sums[column];
    }
}

INLINE void compute_tile(const struct convolution *conv, const struct block *block,
                         const struct panel *panel, const struct tile *tile, struct form form)
{
    const int64_t scalar_step = form.strided ? conv->scalar_step : form.dot ? LANES : 1;
    const int64_t vector_step = form.strided ? conv->vector_step : form.columns * LANES;
    const int64_t *span = conv->spans + block->first_span + tile->kind;
    const float *vectors = conv->vectors + panel->vectors;
    float *target = conv->target + panel->target;
    const float *scalars[MAX_ROWS];
    vector sums[MAX_ROWS][MAX_COLUMNS];

    UNROLLED for (int row = 0; row < form.rows; row++) {
        scalars[row] = conv->scalars + tile->row[row].scalars;
        UNROLLED for (int column = 0; column < form.columns; column++) {
            sums[row][column] = (vector){0};
            if (column * LANES % LINE_FLOATS == 0)
                __builtin_prefetch(target + tile->row[row].target + column * LANES, 1);
        }
    }
    for (const struct run *run = conv->runs + span[0]; run < conv->runs + span[1]; run++) {
        const float *next = vectors + run->vectors;
        const float *end = next + run->length * vector_step;
        int64_t at = run->scalars;
        do {
            vector factors[MAX_COLUMNS];
            UNROLLED for (int column = 0; column < form.columns; column++)
                factors[column] = ((const vector *)next)[column];
            UNROLLED for (int row = 0; row < form.rows; row++)
                UNROLLED for (int column = 0; column < form.columns; column++)
                    sums[row][column] += form.dot ? factors[column] * *(const vector *)&scalars[row][at]
                                                  : factors[column] * scalars[row][at];
            at += scalar_step;
            next += vector_step;
        } while (next != end);
    }
    UNROLLED for (int row = 0; row < form.rows; row++)
        if (row < tile->height)
            store_row(target + tile->row[row].target, sums[row], block->first_span > 0, form);
}

INLINE void convolve(const struct convolution *conv, struct form form)
{
    struct form short_form = form;
    short_form.rows = (2 * form.rows + 2) / 3;

    for (const struct block *block = conv->blocks; block < conv->blocks + conv->block_count; block++)
        for (int64_t panel = block->first_panel; panel < block->end_panel; panel++)
            for (int64_t index = block->first_tile; index < block->end_tile; index++) {
                const struct tile *tile = (const void *)(conv->tiles + index * (2 + 2 * form.rows));
                if (__builtin_expect(tile->height > short_form.rows, true))
                    compute_tile(conv, block, conv->panels + panel, tile, form);
                else
                    compute_tile(conv, block, conv->panels + panel, tile, short_form);
            }
}

#include "instances.h"
