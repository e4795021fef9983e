/* The weights pass: `first` is the input and `second` the output's gradient. The blocks of channels
 * are whole planes and whole bands.
 *
 * The scratch area starts with each input channel's peak, which the caller clears. After the parts'
 * sums, `shared` holds two figures for the error's estimate, as [part][2][output channel], with
 * the channels rounded up to bands. One is the sum of the gradient's squares. The other shows what
 * an image's tiles have in common: the length of their sum, added up over the images. */
#include <float.h>

#include "regions.h"

/* Where each array starts in the scratch area, after the peaks. */
struct areas {
    int64_t buffer, patches, gradients, sums, filters, tile_sums, end;
};

static struct areas areas_of(const struct plan *plan)
{
    const struct winograd conv = convolution_of(plan, region_of(&plan->grid, 0));
    const struct layout layout = winograd_layout(&conv);
    /* With one band a plane's patches are used once, and all planes can share a place. */
    const int64_t planes = plan->out_block > BAND_CHANNELS ? plan->in_block / LANES : 1;
    struct areas areas = {.buffer = skewed(layout.depth)};
    areas.patches = areas.buffer + buffer_floats(&conv);
    areas.gradients = areas.patches + planes * layout.points * layout.plane_point_step;
    areas.sums = areas.gradients + layout.band_panels * layout.points * layout.gradient_point_step;
    areas.filters = areas.sums + LANES * layout.sum_tile_step;
    areas.tile_sums = areas.filters + LANES * FILTER_FLOATS * PANEL;
    areas.end = areas.tile_sums + plan->out_block * plan->tile * plan->tile;
    return areas;
}

INLINE int64_t figures_start(const struct plan *plan, int64_t part)
{
    return parts_floats(plan) + part * 2 * round_up(plan->shape.out_channels, BAND_CHANNELS);
}

struct sizes winograd_gradient_sizes(const struct plan *plan)
{
    return (struct sizes){areas_of(plan).end, figures_start(plan, plan->parts)};
}

/* The figures of one plane, and the sum of the current image's tiles so far. */
struct figures {
    float *squares, *alike;
    vector *tile_sum;
};

/* Squares that underflow are made up for, so that neither figure is ever too small. */
INLINE void add_figures(const vector *pixels, struct region region, bool ends_image,
                        struct figures figures, int tile)
{
    for (int64_t image = 0; image < region.images; image++) {
        vector squares[MAX_TILE] = {FLT_MIN * region.rows * region.columns - (vector){0}};
        for (int64_t row = 0; row < region.rows; row++, pixels += region.columns) {
            vector *sums = figures.tile_sum + row % tile * tile, line[MAX_TILE];
            UNROLLED for (int place = 0; place < tile; place++)
                line[place] = sums[place];
            for (int64_t left = 0; left < region.columns; left += tile)
                UNROLLED for (int place = 0; place < tile; place++)
                    if (left + place < region.columns) {
                        line[place] += pixels[left + place];
                        squares[place] += pixels[left + place] * pixels[left + place];
                    }
            UNROLLED for (int place = 0; place < tile; place++)
                sums[place] = line[place];
        }
        UNROLLED for (int place = 0; place < tile; place++)
            store_first(figures.squares, squares[place], LANES, true);
        if (ends_image) {
            vector length = FLT_MIN - (vector){0};
            for (int place = 0; place < tile * tile; place++) {
                length += figures.tile_sum[place] * figures.tile_sum[place];
                figures.tile_sum[place] = (vector){0};
            }
            store_first(figures.alike, square_roots(length), LANES, true);
        }
    }
}

STAGE static void winograd_measure_gradient(const float *plane, struct region region,
                                            bool ends_image, struct figures figures, int tile)
{
    WITH_TILE(tile, add_figures, (const vector *)plane, region, ends_image, figures)
}

/* From [lane][tap][PANEL] to KCRS. */
STAGE static void winograd_write_filters(const struct conv_shape *shape, const float *filters,
                                         const struct weights_item *own, int64_t in_channel,
                                         int64_t out_channel, bool add)
{
    const int64_t step = shape->in_channels * FILTER_FLOATS;
    const int64_t floats = least(LANES, shape->in_channels - in_channel) * FILTER_FLOATS;
    const int64_t end = least(out_channel + PANEL, shape->out_channels);
    float *sums = own->sums + (in_channel - own->in.first) * FILTER_FLOATS;
    for (int64_t first = out_channel; first < end; first += LANES, filters += LANES)
        vectors_to_rows(filters, PANEL, floats, sums + (first - own->out.first) * step,
                        (struct lane_rows){step, end - first, LANES * FILTER_FLOATS}, add);
}

/* One item's work on one region. */
struct visit {
    const struct plan *plan;
    const struct arrays *arrays;
    struct weights_item own;
    struct areas areas;
    int64_t index;
    struct region region;
    struct winograd conv;
    struct layout layout;
    struct block block;
};

/* Only the items with the first input channels keep the figures, which have to start at zero. */
static void keep_figures(const struct visit *visit, int64_t channel, const float *plane)
{
    const struct plan *plan = visit->plan;
    const struct region region = visit->region;
    float *squares = visit->arrays->shared + figures_start(plan, visit->own.part) + channel;
    float *tile_sum = visit->arrays->scratch + visit->areas.tile_sums +
                      (channel - visit->own.out.first) * plan->tile * plan->tile;
    const struct figures figures = {
        squares, squares + round_up(plan->shape.out_channels, BAND_CHANNELS), (vector *)tile_sum};
    if (visit->index == visit->own.first_region) {
        store(figures.squares, (vector){0});
        store(figures.alike, (vector){0});
        memset(tile_sum, 0, plan->tile * plan->tile * sizeof(vector));
    }
    const bool ends_image = visit->index + 1 == visit->own.end_region ||
                            (region.top + region.rows == plan->grid.rows &&
                             region.left + region.columns == plan->grid.columns);
    winograd_measure_gradient(plane, region, ends_image, figures, plan->tile);
}

static void transform_gradients(const struct visit *visit, const struct band *band)
{
    const struct conv_shape *shape = &visit->plan->shape;
    const struct images images = {visit->arrays->second, shape->out_channels, shape->out_height,
                                  shape->out_width};
    float *buffer = visit->arrays->scratch + visit->areas.buffer;
    float *points = visit->arrays->scratch + visit->areas.gradients;
    struct layout layout = visit->layout;
    layout.out_planes = COLUMNS; /* The buffer is an image that has only one panel's planes. */

    for (int64_t panel = band->first_panel; panel < band->first_panel + band->panels; panel++) {
        for (int64_t column = 0; column < COLUMNS; column++) {
            float *plane = buffer + column * visit->conv.target_plane_step;
            winograd_read_plane(images, visit->region, panel * PANEL + column * LANES, plane);
            if (visit->own.in.first == 0)
                keep_figures(visit, panel * PANEL + column * LANES, plane);
        }
        winograd_transform_gradient(&visit->conv, &layout, &visit->block, 0, buffer, points);
        points += layout.points * layout.gradient_point_step;
    }
}

static void multiply_band(const struct visit *visit, const struct band *band)
{
    const struct layout *layout = &visit->layout;
    const struct weights_item *own = &visit->own;
    float *scratch = visit->arrays->scratch, *buffer = scratch + visit->areas.buffer;
    float *patches = scratch + visit->areas.patches, *sums = scratch + visit->areas.sums;
    const struct filter_target target = {scratch + visit->areas.filters, FILTER_FLOATS * PANEL,
                                         PANEL};

    for (int64_t first = own->in.first; first < own->in.first + own->in.count; first += LANES) {
        if (band->first_panel * PANEL == own->out.first) {
            winograd_read_input(&visit->plan->shape, visit->region, visit->arrays->first, first,
                                buffer, scratch + first);
            winograd_transform_plane(&visit->conv, layout, &visit->block, buffer, patches);
        }
        const float *gradients = scratch + visit->areas.gradients;
        for (int64_t panel = band->first_panel; panel < band->first_panel + band->panels; panel++) {
            winograd_multiply_tiles(*layout, visit->block.tiles, patches, gradients, sums);
            winograd_transform_weights(&visit->conv, sums, layout->sum_tile_step, target, false);
            winograd_write_filters(&visit->plan->shape, target.filters, own, first, panel * PANEL,
                                   visit->index > own->first_region);
            gradients += layout->points * layout->gradient_point_step;
        }
        if (visit->plan->out_block > BAND_CHANNELS)
            patches += layout->points * layout->plane_point_step;
    }
}

bool winograd_gradient(const struct plan *plan, const struct arrays *arrays, int64_t item)
{
    struct visit visit = {plan, arrays, weights_item_of(plan, arrays, item), areas_of(plan)};
    const struct range out = visit.own.out;

    for (visit.index = visit.own.first_region; visit.index < visit.own.end_region; visit.index++) {
        visit.region = region_of(&plan->grid, visit.index);
        visit.conv = convolution_of(plan, visit.region);
        visit.layout = winograd_layout(&visit.conv);
        visit.block = block_of(&visit.conv, &visit.layout);
        for (int64_t first = out.first; first < out.first + out.count; first += BAND_CHANNELS) {
            const struct band band = winograd_band(&visit.layout, first / BAND_CHANNELS);
            transform_gradients(&visit, &band);
            multiply_band(&visit, &band);
        }
    }
    return false;
}
