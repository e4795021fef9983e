/* The backward-data pass: `first` is the output's gradient and `second` the filters.
 *
 * The grid covers cells of stride × stride pixels of the result. An item is one region for a block
 * of input channels. The taps across are kept apart, as rows of the product, and are
 * shifted and added at the end: so no zero is multiplied for the stride, and few input channels
 * still fill a register tile. Each row of a cell, a phase, sums its own taps down over a gradient
 * that is padded with rows of zeros. The plan's variant keeps the taps down apart too.
 *
 *     staged   [output channel][row][image][column]                      of the gradient
 *     sums     [phase][input channel][tap across][row][image][column]
 *              [input channel][tap down][tap across][row][image][column]  in the variant */
#include "product.h"
#include "staging.h"
#include "tasks.h"

/* Where each array starts in the scratch area, after the terms, and the steps within them. */
struct areas {
    int64_t staged, channel_step, filters, filter_step, sums, end;
    int64_t sum_step, sum_channel_step, sum_down_step; /* the last to the next phase or tap */
};

/* Along an axis, the outputs that some cells take from. They may lie outside the gradient. */
INLINE struct range outputs_of(const struct conv_shape *shape, int64_t first_cell, int64_t cells,
                               int64_t taps)
{
    const int64_t first = first_cell + shape->pad / shape->stride - (taps - 1) / shape->stride;
    const int64_t end = first_cell + cells + ceil_div(shape->pad, shape->stride);
    return (struct range){first, end - first};
}

/* What is left may be one output beyond the last, which reads as zero. */
INLINE struct range clipped(struct range outputs, int64_t size)
{
    const int64_t first = most(outputs.first, 0);
    return (struct range){first, most(least(outputs.first + outputs.count, size) - first, 1)};
}

static struct region window_of(const struct plan *plan, const struct region *region)
{
    const struct conv_shape *shape = &plan->shape;
    struct range down = outputs_of(shape, region->top, region->rows, shape->filter_height);
    const struct range across = clipped(
        outputs_of(shape, region->left, region->columns, shape->filter_width), shape->out_width);
    if (plan->variant)
        down = clipped(down, shape->out_height);
    return (struct region){region->image,  down.first, across.first,
                           region->images, down.count, across.count};
}

INLINE bool sums_are_results(const struct plan *plan)
{
    const struct conv_shape *shape = &plan->shape;
    return shape->filter_width == 1 && shape->stride == 1 && shape->pad == 0 && !plan->variant &&
           regions_are_runs(&plan->grid);
}

/* Each is a product of its own. */
INLINE int64_t phase_count(const struct plan *plan)
{
    return plan->variant ? 1 : least(plan->shape.stride, plan->shape.filter_height);
}

static struct areas areas_of(const struct plan *plan)
{
    const struct conv_shape *shape = &plan->shape;
    const struct region region = region_of(&plan->grid, 0);
    const int64_t columns = outputs_of(shape, 0, region.columns, shape->filter_width).count;
    const int64_t line = region.images * least(columns, shape->out_width);
    int64_t rows = outputs_of(shape, 0, region.rows, shape->filter_height).count;
    if (plan->variant)
        rows = least(rows, shape->out_height);
    struct areas areas = {
        .staged = skewed(plan->out_block * shape->filter_height * sizeof(struct term) / 4),
        .channel_step = skewed(rows * line + LANES),
        .filter_step = skewed(plan->in_block * taps_of(shape)),
        .sum_step = skewed((plan->variant ? rows : region.rows) * line),
    };
    const int64_t taps_step = shape->filter_width * areas.sum_step;
    areas.sum_channel_step = plan->variant ? shape->filter_height * taps_step : taps_step;
    areas.sum_down_step = plan->variant ? taps_step : plan->in_block * taps_step;
    const int64_t sums = phase_count(plan) * plan->in_block * areas.sum_channel_step;
    areas.filters = areas.staged + plan->out_block * areas.channel_step;
    areas.sums = areas.filters + plan->out_block * areas.filter_step;
    areas.end = areas.sums + (sums_are_results(plan) ? 0 : sums);
    return areas;
}

struct sizes nchw_backward_sizes(const struct plan *plan)
{
    return (struct sizes){areas_of(plan).end};
}

/* What one row of the result adds up: for each of some taps down, a line for each tap across. */
struct tap_lines {
    const float *sums;
    int64_t down, down_step, across, across_step, size, pad;
};

/* One pixel of each of LANES cells. The first cell lies `cell` floats into the lines. */
INLINE vector add_taps(struct tap_lines lines, int64_t cell, int64_t pixel, int64_t stride)
{
    vector sum = {0};
    int64_t at = cell + (uint64_t)(pixel + lines.pad) / stride;
    for (int64_t tap = (uint64_t)(pixel + lines.pad) % stride; tap < lines.across; tap += stride) {
        const lane_mask mask = lanes_inside(at, lines.size);
        const int64_t start = tap * lines.across_step + at--;
        for (int64_t down = 0; down < lines.down; down++)
            sum += load_masked(address_of(lines.sums, start + down * lines.down_step), mask);
    }
    return sum;
}

INLINE void finish_row(struct tap_lines lines, int64_t cell, int64_t stride, float *row,
                       int64_t count, int64_t ahead)
{
    for (int64_t at = 0; at < count; at += stride * LANES, cell += LANES) {
        prefetch(row, at + ahead);
        if (stride == 1) {
            store_first(row + at, add_taps(lines, cell, 0, 1), count - at, false);
        } else if (stride == 2) {
            prefetch(row, at + ahead + LANES);
            const vector even = add_taps(lines, cell, 0, 2), odd = add_taps(lines, cell, 1, 2);
            const int64_t left = count - at - LANES;
            store_first(row + at, SHUFFLE(even, odd, ZIP_LOW), count - at, false);
            if (left > 0)
                store_first(row + at + LANES, SHUFFLE(even, odd, ZIP_HIGH), left, false);
        } else {
            for (int64_t pixel = 0; pixel < least(stride, count - at); pixel++) {
                const vector sum = add_taps(lines, cell, pixel, stride);
                for (int64_t lane = 0; lane < LANES && at + pixel + lane * stride < count; lane++)
                    row[at + pixel + lane * stride] = sum[lane];
            }
        }
    }
}

/* For the first image and channel. `row` counts from the top of the result. */
INLINE struct tap_lines lines_of(const struct plan *plan, const struct areas *areas,
                                 struct region region, struct region window, const float *sums,
                                 int64_t row, int64_t stride)
{
    const struct conv_shape *shape = &plan->shape;
    const int64_t line = window.images * window.columns;
    int64_t tap = (uint64_t)(row + shape->pad) % stride, down = tap < shape->filter_height;
    int64_t sum_row = (uint64_t)row / stride - region.top;
    if (plan->variant) { /* Each further tap down takes from one output row higher. */
        sum_row = (uint64_t)(row + shape->pad) / stride - window.top;
        const int64_t skipped = most(sum_row - (window.rows - 1), 0);
        tap += skipped * stride, sum_row -= skipped;
        down = least(sum_row + 1, ceil_div(most(shape->filter_height - tap, 0), stride));
    }
    return (struct tap_lines){
        .sums = address_of(sums, tap * areas->sum_down_step + sum_row * line),
        .down = down, .down_step = stride * areas->sum_down_step - line,
        .across = down > 0 ? shape->filter_width : 0, .across_step = areas->sum_step,
        .size = window.columns, .pad = shape->pad,
    };
}

INLINE void finish_channel(const struct plan *plan, const struct areas *areas, struct region region,
                           struct region window, const float *sums, float *plane, int64_t stride)
{
    const int64_t height = plan->shape.height, width = plan->shape.width;
    const int64_t left = region.left * stride;
    const int64_t image_step = plan->shape.in_channels * height * width;
    const int64_t count = least(region.columns * stride, width - left);
    const int64_t end = least((region.top + region.rows) * stride, height);

    for (int64_t row = region.top * stride; row < end; row++) {
        struct tap_lines lines = lines_of(plan, areas, region, window, sums, row, stride);
        for (int64_t image = region.image; image < region.image + region.images; image++) {
            finish_row(lines, region.left - window.left, stride,
                       plane + image * image_step + row * width + left, count, 2 * height * width);
            lines.sums = address_of(lines.sums, window.columns);
        }
    }
}

STAGE static void nchw_add_taps(struct plan plan, struct areas areas, struct region region,
                                struct range in, const float *sums, float *result)
{
    const struct region window = window_of(&plan, &region);
    for (int64_t channel = in.first; channel < in.first + in.count; channel++) {
        float *plane = result + channel * plan.shape.height * plan.shape.width;
        if (plan.shape.stride == 1)
            finish_channel(&plan, &areas, region, window, sums, plane, 1);
        else if (plan.shape.stride == 2)
            finish_channel(&plan, &areas, region, window, sums, plane, 2);
        else
            finish_channel(&plan, &areas, region, window, sums, plane, plan.shape.stride);
        sums += areas.sum_channel_step;
    }
}

/* Returns their end. */
static struct term *list_terms(const struct plan *plan, const struct areas *areas, int64_t phase,
                               int64_t channels, int64_t line, struct term *term)
{
    const struct conv_shape *shape = &plan->shape;
    const int64_t stride = shape->stride, taps = plan->variant ? 1 : shape->filter_height;
    const int64_t lowest = plan->variant ? 0 : (taps - 1) / stride + (phase < shape->pad % stride);
    for (int64_t channel = 0; channel < channels; channel++)
        for (int64_t tap = phase, row = lowest; tap < taps; tap += stride, row--)
            *term++ = (struct term){channel * areas->filter_step + tap * shape->filter_width,
                                    channel * areas->channel_step + row * line};
    return term;
}

bool nchw_backward(const struct plan *plan, const struct arrays *arrays, int64_t item)
{
    const struct conv_shape *shape = &plan->shape;
    const bool is_staged = plan->out_block >= shape->out_channels &&
                           follows_sibling(arrays, item, shape->in_channels, plan->in_block);
    const struct range in = take_block(&item, shape->in_channels, plan->in_block);
    const struct region region = region_of(&plan->grid, item), window = window_of(plan, &region);
    const struct areas areas = areas_of(plan);
    const int64_t taps = taps_of(shape);
    const int64_t line = window.images * window.columns;
    const int64_t rows = plan->variant ? taps : shape->filter_width;
    const bool in_place = sums_are_results(plan);
    float *staged = arrays->scratch + areas.staged, *filters = arrays->scratch + areas.filters;
    float *sums = arrays->scratch + areas.sums;
    if (in_place)
        sums = arrays->result +
               corner_of(&region, in.first, shape->in_channels, shape->height, shape->width);

    struct term *terms = (struct term *)arrays->scratch;
    struct product product = {
        .scalars = filters, .rows = in.count * rows, .group_rows = rows, .group_step = taps,
        .vectors = staged, .columns = (plan->variant ? window.rows : region.rows) * line,
        .terms = terms, .has_contiguous_rows = rows == taps,
        .result_step = in_place ? shape->height * shape->width : areas.sum_step,
    };
    bool suspect = false;
    for (int64_t first = 0; first < shape->out_channels; first += plan->out_block) {
        const struct range out = {first, least(plan->out_block, shape->out_channels - first)};
        /* The terms lie a whole filter apart, which would crowd a few sets of the caches. */
        nchw_copy_rows(arrays->second + (first * shape->in_channels + in.first) * taps,
                       shape->in_channels * taps, out.count, in.count * taps, filters,
                       areas.filter_step);
        if (!is_staged)
            nchw_stage_gradient(shape, &window, arrays->first, out, staged, areas.channel_step);
        product.add = first > 0;
        for (int64_t phase = 0; phase < phase_count(plan); phase++) {
            product.end_term = list_terms(plan, &areas, phase, out.count, line, terms);
            product.results = sums + phase * areas.sum_down_step;
            suspect |= nchw_product(&product);
        }
    }
    if (!in_place)
        nchw_add_taps(*plan, areas, region, in, sums, arrays->result);
    return suspect;
}
