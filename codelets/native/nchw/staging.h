/* Copies a region of NCHW images so that each tap of the filter reads one run of floats.
 *
 * A line is one row of each of the region's images, side by side. There is a copy for every tap
 * across, shifted, padded and thinned by the stride. A tap further down only starts some lines
 * later, so the taps down share copies: one for each phase, their number modulo the stride.
 *
 *     staged   [channel][tap across][phase][row][image][column]
 *
 * If the region is a single row at stride 1, the taps across share one longer copy too. */
#pragma once
#include "../task.h"

struct staging {
    int64_t copies, line, phases, phase_step, tap_step, channel_step;
};

INLINE struct staging staging_of(const struct conv_shape *shape, const struct grid *grid,
                                 const struct region *region)
{
    const bool is_shared = grid->image_step == 1 && grid->row_step == 1 && shape->stride == 1;
    const int64_t copies = is_shared ? 1 : shape->filter_width;
    const int64_t line = region->images * region->columns + shape->filter_width - copies;
    const int64_t phases = least(shape->filter_height, shape->stride);
    const int64_t rows = region->rows + (shape->filter_height - 1) / shape->stride;
    const int64_t phase_step = round_up(rows * line, LANES) + LANES;
    return (struct staging){copies, line, phases, phase_step, is_shared ? 1 : phases * phase_step,
                            skewed(copies * phases * phase_step)};
}

/* Whether each region is one run of floats in every channel. */
INLINE bool regions_are_runs(const struct grid *grid)
{
    return grid->image_step == 1 && (grid->row_step == 1 || grid->column_step == grid->columns);
}

/* Whether the input is already as the product wants it. */
INLINE bool is_pointwise(const struct conv_shape *shape)
{
    return shape->filter_height * shape->filter_width * shape->stride == 1 && shape->pad == 0;
}

/* Where a region starts in one channel of NCHW images. */
INLINE int64_t corner_of(const struct region *region, int64_t channel, int64_t channels,
                         int64_t height, int64_t width)
{
    return ((region->image * channels + channel) * height + region->top) * width + region->left;
}

/* Some channels of the output's gradient, `step` apart. The window may reach outside the images,
 * where it reads zeros. Zeros fill up the last vector of each copy. */
HIDDEN void nchw_stage_gradient(const struct conv_shape *, const struct region *window,
                                const float *gradient, struct range channels, float *staged,
                                int64_t step);

/* What the region's outputs read of some channels of `input`. */
HIDDEN void nchw_stage_input(const struct plan *, const struct region *, const float *input,
                             struct range channels, float *staged);

/* Where each channel and tap starts, in the order of a KCRS filter. They lie `step` apart. */
HIDDEN void nchw_locate_taps(const struct plan *, const struct region *, int64_t channels,
                             int64_t *starts, int64_t step);
