/* The forward pass: `first` is the input and `second` the filters, which are read where they lie.
 * The grid covers the output. An item is one region for a block of output channels.
 *
 * The plan's variant reads a pointwise input where it lies as well. Its regions are runs. */
#include "product.h"
#include "staging.h"
#include "tasks.h"

/* Where each array starts in the scratch area, after the terms. */
struct areas {
    int64_t staged, sums, sum_step, end;
};

static struct areas areas_of(const struct plan *plan)
{
    const struct region region = region_of(&plan->grid, 0);
    const struct staging staging = staging_of(&plan->shape, &plan->grid, &region);
    const int64_t taps = taps_of(&plan->shape);
    struct areas areas = {.staged = skewed(plan->in_block * taps * sizeof(struct term) / 4)};
    areas.sums = areas.staged + plan->in_block * staging.channel_step;
    areas.sum_step = skewed(region.images * region.rows * region.columns + LANES);
    areas.end = areas.sums + (regions_are_runs(&plan->grid) ? 0 : plan->out_block * areas.sum_step);
    return areas;
}

struct sizes nchw_forward_sizes(const struct plan *plan)
{
    return (struct sizes){areas_of(plan).end};
}

static void copy_out(const struct conv_shape *shape, struct region region, const float *sums,
                     float *corner)
{
    const int64_t pixels = shape->out_height * shape->out_width, width = shape->out_width;
    for (int64_t image = 0; image < region.images; image++)
        for (int64_t row = 0; row < region.rows; row++) {
            const float *from = sums + (row * region.images + image) * region.columns;
            float *to = corner + image * shape->out_channels * pixels + row * width;
            for (int64_t at = 0; at < region.columns; at += LANES) {
                prefetch(to, at + 2 * pixels);
                store_first(to + at, load(from + at), region.columns - at, false);
            }
        }
}

bool nchw_forward(const struct plan *plan, const struct arrays *arrays, int64_t item)
{
    const struct conv_shape *shape = &plan->shape;
    const bool is_staged = plan->in_block >= shape->in_channels &&
                           follows_sibling(arrays, item, shape->out_channels, plan->out_block);
    const struct range out = take_block(&item, shape->out_channels, plan->out_block);
    const struct region region = region_of(&plan->grid, item);
    const struct areas areas = areas_of(plan);
    const int64_t taps = taps_of(shape);
    const int64_t pixels = shape->out_height * shape->out_width;
    const int64_t input_floats = plan->grid.images * shape->in_channels * pixels; /* if pointwise */
    const bool in_place = regions_are_runs(&plan->grid);
    float *staged = arrays->scratch + areas.staged;
    float *corner = arrays->result + corner_of(&region, out.first, shape->out_channels,
                                               shape->out_height, shape->out_width);
    struct term *terms = (struct term *)arrays->scratch;

    struct product product = {
        .rows = out.count, .group_rows = 1, .group_step = shape->in_channels * taps,
        .columns = region.images * region.rows * region.columns, .terms = terms,
        .has_contiguous_terms = true,
        .results = in_place ? corner : arrays->scratch + areas.sums,
        .result_step = in_place ? pixels : areas.sum_step,
    };
    for (int64_t index = 0; !is_staged && index < plan->in_block * taps; index++)
        terms[index] = (struct term){index, index * pixels};

    bool suspect = false;
    for (int64_t first = 0; first < shape->in_channels; first += plan->in_block) {
        const struct range in = {first, least(plan->in_block, shape->in_channels - first)};
        const int64_t start =
            corner_of(&region, first, shape->in_channels, shape->height, shape->width);
        /* The product reads whole vectors, which must not run past the end of the input. */
        const int64_t reach = start + (in.count - 1) * pixels + round_up(product.columns, LANES);
        const bool stages = !plan->variant || reach > input_floats;
        if (stages && !is_staged && product.vectors != staged)
            nchw_locate_taps(plan, &region, plan->in_block, &terms->vectors, 2);
        if (stages && !is_staged)
            nchw_stage_input(plan, &region, arrays->first, in, staged);
        product.vectors = stages ? staged : arrays->first + start;
        product.scalars = arrays->second + out.first * product.group_step + first * taps;
        product.end_term = terms + in.count * taps;
        product.add = first > 0;
        suspect |= nchw_product(&product);
    }
    for (int64_t channel = 0; !in_place && channel < out.count; channel++)
        copy_out(shape, region, product.results + channel * areas.sum_step,
                 corner + channel * pixels);
    return suspect;
}
