/* The forward and backward-data passes: `first` is the images and `second` the plain filters.
 * An item is one region for a block of whole bands. The plan's variant is the backward pass.
 *
 * `shared` holds each filter's length and then, if `in_block` is zero, the transformed filters.
 * Otherwise every item transforms its own, `in_block` input channels at a time, and they never
 * leave L2. The scratch area starts with each input channel's peak, which the caller clears. */
#include "regions.h"

/* Where each array starts in the scratch area, after the peaks. */
struct areas {
    int64_t buffer, patches, sums, filters, end;
};

INLINE int64_t norm_floats(const struct layout *layout)
{
    return skewed(layout->panels * layout->depth * PANEL);
}

INLINE int64_t own_point_step(const struct plan *plan)
{
    return skewed(plan->in_block * BAND_CHANNELS);
}

static struct areas areas_of(const struct plan *plan)
{
    const struct winograd conv = convolution_of(plan, region_of(&plan->grid, 0));
    const struct layout layout = winograd_layout(&conv);
    struct areas areas = {.buffer = skewed(layout.depth)};
    areas.patches = areas.buffer + buffer_floats(&conv);
    areas.sums = areas.patches + layout.points * layout.patch_point_step;
    areas.filters = areas.sums + layout.band_panels * layout.sum_panel_step;
    areas.end = areas.filters + layout.points * own_point_step(plan);
    return areas;
}

struct sizes winograd_images_sizes(const struct plan *plan)
{
    const struct winograd conv = convolution_of(plan, region_of(&plan->grid, 0));
    const struct layout layout = winograd_layout(&conv);
    const int64_t filters = plan->in_block ? 0 : winograd_filter_floats(&conv);
    return (struct sizes){areas_of(plan).end, norm_floats(&layout) + filters};
}

/* Fills `shared` for one band. It depends only on the channels and the tile. */
bool winograd_filters(const struct plan *plan, const struct arrays *arrays, int64_t item)
{
    const struct winograd conv = convolution_of(plan, region_of(&plan->grid, 0));
    const struct layout layout = winograd_layout(&conv);
    const struct band band = winograd_band(&layout, item);
    winograd_transform_band(&conv, &layout, &band, arrays->second, plan->variant,
                            arrays->shared + norm_floats(&layout), arrays->shared);
    return false;
}

/* What the scratch area held may be subnormal, which would slow the products down. */
static void clear_idle_rows(const struct layout *layout, const struct block *block, float *patches)
{
    int64_t first = 0;
    while (first + group_rows(block, first) < block->tiles)
        first += group_rows(block, first);
    const int64_t rows = group_rows(block, first), used = block->tiles - first;
    for (int64_t row = used; row < rows; row++)
        for (int64_t point = 0; point < layout->points; point++) {
            float *group = patches + point * layout->patch_point_step + first * layout->depth;
            for (int64_t plane = 0; plane < layout->in_planes; plane++)
                store(group + (plane * rows + row) * LANES, (vector){0});
        }
}

STAGE static void winograd_write_plane(const struct conv_shape *shape, struct region region,
                                       int64_t first_channel, const float *plane, float *output)
{
    const int64_t pixels = shape->out_height * shape->out_width;
    const struct lane_rows channels = {pixels, shape->out_channels - first_channel,
                                       BAND_CHANNELS * pixels};
    if (region.columns == shape->out_width) { /* Then the rows are one run. */
        region.left = region.top * region.columns, region.top = 0;
        region.columns *= region.rows, region.rows = 1;
    }
    for (int64_t image = region.image; image < region.image + region.images; image++)
        for (int64_t row = region.top; row < region.top + region.rows; row++) {
            float *start = output + (image * shape->out_channels + first_channel) * pixels;
            vectors_to_rows(plane, LANES, region.columns,
                            start + row * shape->out_width + region.left, channels, false);
            plane += region.columns * LANES;
        }
}

bool winograd_images(const struct plan *plan, const struct arrays *arrays, int64_t item)
{
    const bool has_patches =
        follows_sibling(arrays, item, plan->shape.out_channels, plan->out_block);
    const struct range out = take_block(&item, plan->shape.out_channels, plan->out_block);
    const struct region region = region_of(&plan->grid, item);
    const struct winograd conv = convolution_of(plan, region);
    const struct layout layout = winograd_layout(&conv);
    const struct block block = block_of(&conv, &layout);
    const struct areas areas = areas_of(plan);
    float *buffer = arrays->scratch + areas.buffer, *patches = arrays->scratch + areas.patches;
    float *sums = arrays->scratch + areas.sums, *filters = arrays->scratch + areas.filters;

    for (int64_t plane = 0; !has_patches && plane < layout.in_planes; plane++) {
        winograd_read_input(&plan->shape, region, arrays->first, plane * LANES, buffer,
                            arrays->scratch + plane * LANES);
        winograd_transform_input(&conv, &layout, &block, plane, plane + 1, buffer, patches);
    }
    if (!has_patches)
        clear_idle_rows(&layout, &block, patches);

    for (int64_t first = out.first; first < out.first + out.count; first += BAND_CHANNELS) {
        struct band band = winograd_band(&layout, first / BAND_CHANNELS);
        if (!plan->in_block)
            winograd_multiply(&layout, &block, &band, patches,
                              arrays->shared + norm_floats(&layout), sums);
        for (int64_t done = 0; plan->in_block && done < layout.depth; done += plan->in_block) {
            band = (struct band){band.first_panel, band.panels, 0, own_point_step(plan), done,
                                 least(plan->in_block, layout.depth - done)};
            winograd_transform_band(&conv, &layout, &band, arrays->second, plan->variant, filters,
                                    item == 0 ? arrays->shared : 0);
            winograd_multiply(&layout, &block, &band, patches, filters, sums);
        }
        /* To the last stage the buffer is an image that has only this band's planes. */
        struct layout own = layout;
        own.out_planes = ceil_div(least(BAND_CHANNELS, conv.out_channels - first), LANES);
        band.first_panel = 0;
        winograd_transform_output(&conv, &own, &block, &band, sums, buffer);
        for (int64_t plane = 0; plane < own.out_planes; plane++)
            winograd_write_plane(&plan->shape, region, first + plane * LANES,
                                 buffer + plane * conv.target_plane_step, arrays->result);
    }
    return false;
}

/* For the error's estimate. A term is a filter's length times its channel's peak, which `first`
 * holds. The result is two doubles for each output channel: the terms' sum, and their squares'. */
bool winograd_term_sizes(const struct plan *plan, const struct arrays *arrays, int64_t item)
{
    const int64_t channels = plan->shape.in_channels, depth = round_up(channels, LANES);
    double *results = (double *)arrays->result;

    for (int64_t first = 0; first < plan->shape.out_channels; first += PANEL) {
        const float *norms = arrays->shared + first * depth;
        double sums[PANEL] = {0}, squares[PANEL] = {0};
        for (int64_t channel = 0; channel < channels; channel++, norms += PANEL)
            for (int lane = 0; lane < PANEL; lane++) {
                const double term = (double)arrays->first[channel] * norms[lane];
                sums[lane] += term;
                squares[lane] += term * term;
            }
        for (int lane = 0; lane < least(PANEL, plan->shape.out_channels - first); lane++)
            *results++ = sums[lane], *results++ = squares[lane];
    }
    return false;
}
