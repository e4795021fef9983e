/* The Winograd convolution F(m×m, 3×3) at stride 1, for vectors of LANES floats.
 *
 * An m×m tile of output comes from an (m+2)×(m+2) patch of input. Patches and filters are each
 * transformed to (m+2)² points; at every point the sum over channels is one matrix product; and
 * the sums are transformed back. Images are [plane][n][h][w][LANES], as layouts.py keeps them.
 * Sizes and offsets count floats, and nothing here checks them. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "../../native/vector.h"

/* A forward convolution and its blocking; Design.fields gives the same, in the same order. */
struct winograd {
    int64_t batch, in_channels, out_channels, height, width;
    int64_t pad;                                  /* a negative one crops */
    int64_t source_plane_step, target_plane_step;
    int64_t tile;                                 /* m, from 2 to 7 */
    int64_t block_tiles;                          /* tiles transformed together */
    int64_t band_channels;                        /* output channels summed together */
};

/* One thread's work: some bands of some tiles, which are numbered through the batch, row by row.
 * In the weights pass they are the bands of some planes of the input. */
struct share {
    int64_t first, end, first_band, end_band;
};

HIDDEN int64_t winograd_filter_floats(const struct winograd *);
HIDDEN int64_t winograd_scratch_floats(const struct winograd *);
HIDDEN int64_t winograd_weights_scratch_floats(const struct winograd *);

/* From KCRS filters or, if `backward`, from CKRS ones, which it also turns by half a circle. */
HIDDEN void winograd_transform_filters(const struct winograd *, const float *plain, bool backward,
                                       float *filters);

/* `scratch` is the thread's own. It must hold no NaNs or subnormals, which would slow it down. */
typedef void winograd_pass(const struct winograd *, const struct share *, const float *source,
                           const float *second, float *target, float *scratch);

/* `second` is the transformed filters. */
HIDDEN winograd_pass winograd_conv;

/* `second` is the output's gradient, which lies as the output would. The target is the filters'
 * gradient, as [panel][input plane][r][s][LANES][output channel of the panel]. */
HIDDEN winograd_pass winograd_weights;
