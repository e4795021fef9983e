/* Winograd on NCHW arrays. Each region of the grid is a small convolution of its own, without
 * padding and with one block of tiles. Its planes of LANES channels are transposed one at a time
 * through a buffer in the scratch area, which the stages take for the whole image. */
#pragma once
#include "../../../native/lanes.h"
#include "../../../native/task.h"
#include "../stages.h"

/* The output channels that are summed together; BAND_CHANNELS in calls/winograd_plans.py. */
enum { BAND_CHANNELS = 32 };

struct images {
    const float *values;
    int64_t channels, height, width;
};

/* The shape is that of a forward pass, even for the backward one. */
INLINE struct winograd convolution_of(const struct plan *plan, struct region region)
{
    const struct grid *grid = &plan->grid;
    return (struct winograd){
        .batch = region.images, .in_channels = plan->shape.in_channels,
        .out_channels = plan->shape.out_channels,
        .height = region.rows + TAPS - 1, .width = region.columns + TAPS - 1,
        .target_plane_step = skewed(region.images * region.rows * region.columns * LANES),
        .tile = plan->tile, .band_channels = BAND_CHANNELS,
        .block_tiles = grid->image_step * ceil_div(grid->row_step, plan->tile) *
                       ceil_div(grid->column_step, plan->tile),
    };
}

INLINE struct block block_of(const struct winograd *conv, const struct layout *layout)
{
    return winograd_block(0, conv->batch * layout->tiles_down * layout->tiles_across);
}

/* Holds one plane of the input or one band of the output, and what a transposition overruns. */
INLINE int64_t buffer_floats(const struct winograd *largest)
{
    const int64_t input = largest->batch * largest->height * largest->width * LANES;
    return skewed(most(input, BAND_CHANNELS / LANES * largest->target_plane_step) + LANES * LANES);
}

/* Outside the images, and past their last channel, the plane gets zeros. */
HIDDEN void winograd_read_plane(struct images, struct region, int64_t first_channel, float *plane);

/* What a region's tiles read of one plane. Raises each of `peaks` to its channel's magnitude. */
HIDDEN void winograd_read_input(const struct conv_shape *, struct region, const float *input,
                                int64_t first_channel, float *plane, float *peaks);

HIDDEN task winograd_filters, winograd_images, winograd_term_sizes, winograd_gradient;
HIDDEN task_sizes winograd_images_sizes, winograd_gradient_sizes;
