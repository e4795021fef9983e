/* The weights pass: `first` is the input and `second` the output's gradient, which is read where it
 * lies. The grid covers the output. The staged input is transposed, LANES channels at a time:
 *
 *     vectors   [row][image][column][input channel][tap] */
#include "product.h"
#include "staging.h"
#include "tasks.h"

/* Where each array starts in the scratch area, after the terms. */
struct areas {
    int64_t starts, staged, vectors, pixel_step, end;
};

static struct areas areas_of(const struct plan *plan)
{
    const struct region region = region_of(&plan->grid, 0);
    const struct staging staging = staging_of(&plan->shape, &plan->grid, &region);
    const int64_t taps = taps_of(&plan->shape);
    const int64_t pixels = region.images * region.rows * region.columns;
    const int64_t channels = least(plan->in_block, LANES);
    struct areas areas = {
        .starts = skewed(pixels * sizeof(struct term) / 4),
        .pixel_step = skewed(plan->in_block * taps),
    };
    areas.staged = areas.starts + skewed(channels * taps * sizeof(int64_t) / 4);
    areas.vectors = areas.staged + channels * staging.channel_step;
    areas.end = areas.vectors + round_up(pixels, LANES) * areas.pixel_step;
    return areas;
}

struct sizes nchw_weights_sizes(const struct plan *plan)
{
    return (struct sizes){areas_of(plan).end, parts_floats(plan)};
}

/* Lanes past the last tap repeat it. */
STAGE static void nchw_transpose_taps(const float *staged, const int64_t *starts, int64_t taps,
                                      int64_t pixels, float *vectors, int64_t pixel_step)
{
    for (int64_t first = 0; first < taps; first += LANES) {
        const float *rows[LANES];
        for (int lane = 0; lane < LANES; lane++)
            rows[lane] = staged + starts[least(first + lane, taps - 1)];
        float *to = vectors + first;
        for (int64_t pixel = 0; pixel < pixels; pixel += LANES) {
            vector block[LANES];
            UNROLLED for (int lane = 0; lane < LANES; lane++)
                block[lane] = load(rows[lane] + pixel);
            transpose(block);
            UNROLLED for (int lane = 0; lane < LANES; lane++, to += pixel_step)
                store(to, block[lane]);
        }
    }
}

static void list_pixels(const struct conv_shape *shape, struct region region, int64_t pixel_step,
                        struct term *terms)
{
    const int64_t image_step = shape->out_channels * shape->out_height * shape->out_width;
    int64_t pixel = 0;
    for (int64_t row = region.top; row < region.top + region.rows; row++)
        for (int64_t image = region.image; image < region.image + region.images; image++) {
            const int64_t start = image * image_step + row * shape->out_width + region.left;
            for (int64_t column = 0; column < region.columns; column++, pixel++)
                terms[pixel] = (struct term){start + column, pixel * pixel_step};
        }
}

bool nchw_weights(const struct plan *plan, const struct arrays *arrays, int64_t item)
{
    const struct conv_shape *shape = &plan->shape;
    const struct weights_item own = weights_item_of(plan, arrays, item);
    const bool is_staged = own.end_region - own.first_region == 1 &&
                           follows_sibling(arrays, item, shape->out_channels, plan->out_block);
    const struct areas areas = areas_of(plan);
    const int64_t taps = taps_of(shape);
    const int64_t out_pixels = shape->out_height * shape->out_width;
    struct term *terms = (struct term *)arrays->scratch;
    int64_t *starts = (int64_t *)(arrays->scratch + areas.starts);
    float *staged = arrays->scratch + areas.staged, *vectors = arrays->scratch + areas.vectors;

    struct product product = {
        .scalars = arrays->second + own.out.first * out_pixels, .rows = own.out.count,
        .group_rows = 1, .group_step = out_pixels, .vectors = vectors,
        .columns = own.in.count * taps, .terms = terms,
        .has_contiguous_terms = regions_are_runs(&plan->grid),
        .results = own.sums, .result_step = shape->in_channels * taps,
    };
    bool suspect = false;
    for (int64_t index = own.first_region; index < own.end_region; index++) {
        const struct region region = region_of(&plan->grid, index);
        const int64_t pixels = region.images * region.rows * region.columns;
        nchw_locate_taps(plan, &region, least(own.in.count, LANES), starts, 1);
        for (int64_t first = 0; !is_staged && first < own.in.count; first += LANES) {
            const struct range in = {own.in.first + first, least(LANES, own.in.count - first)};
            nchw_stage_input(plan, &region, arrays->first, in, staged);
            nchw_transpose_taps(staged, starts, in.count * taps, pixels, vectors + first * taps,
                                areas.pixel_step);
        }
        list_pixels(shape, region, areas.pixel_step, terms);
        product.end_term = terms + pixels;
        product.add = index > own.first_region;
        suspect |= nchw_product(&product);
    }
    return suspect;
}
