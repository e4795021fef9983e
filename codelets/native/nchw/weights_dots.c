/* The weights pass for few channels, where transposing the input would cost more than it gains.
 * `first` is the input and `second` the output's gradient. The grid covers the output, in runs. */
#include "dots.h"
#include "staging.h"
#include "tasks.h"

INLINE int64_t list_floats(const struct plan *plan)
{
    const int64_t taps = taps_of(&plan->shape);
    return skewed(plan->in_block * taps * sizeof(struct dot_column) / 4);
}

struct sizes nchw_weights_dots_sizes(const struct plan *plan)
{
    const struct region region = region_of(&plan->grid, 0);
    const int64_t staged =
        plan->in_block * staging_of(&plan->shape, &plan->grid, &region).channel_step;
    return (struct sizes){list_floats(plan) + (is_pointwise(&plan->shape) ? 0 : staged),
                          parts_floats(plan)};
}

bool nchw_weights_dots(const struct plan *plan, const struct arrays *arrays, int64_t item)
{
    const struct conv_shape *shape = &plan->shape;
    const struct weights_item own = weights_item_of(plan, arrays, item);
    const int64_t taps = taps_of(shape);
    struct dot_column *list = (struct dot_column *)arrays->scratch;
    float *staged = arrays->scratch + list_floats(plan);
    struct dots dots = {
        .row_count = own.out.count, .row_step = shape->out_height * shape->out_width,
        .columns = staged, .column_list = list, .column_count = own.in.count * taps,
        .results = own.sums, .result_step = shape->in_channels * taps,
    };
    for (int64_t column = 0; column < dots.column_count; column++)
        list[column] = (struct dot_column){column * dots.row_step, column};

    bool suspect = false;
    for (int64_t index = own.first_region; index < own.end_region; index++) {
        const struct region region = region_of(&plan->grid, index);
        if (is_pointwise(shape)) {
            dots.columns = arrays->first + corner_of(&region, own.in.first, shape->in_channels,
                                                     shape->height, shape->width);
        } else {
            nchw_locate_taps(plan, &region, own.in.count, &list->start, 2);
            nchw_stage_input(plan, &region, arrays->first, own.in, staged);
        }
        dots.rows = arrays->second + corner_of(&region, own.out.first, shape->out_channels,
                                               shape->out_height, shape->out_width);
        dots.length = region.rows * region.columns;
        dots.add = index > own.first_region;
        suspect |= nchw_dots(&dots);
    }
    return suspect;
}
