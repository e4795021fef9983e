/* The forward and backward-data passes on fewer pixels than fill a vector, as after a global
 * pooling. These are bound by reading the filters, once and where they lie, and the lanes run along
 * those. `first` is the images, and the grid is one region that covers the output.
 *
 *     patches   [image][row][column][input channel][tap]    of the input, or of its gradient */
#include "dots.h"
#include "product.h"
#include "tasks.h"

INLINE int64_t pixels_of(const struct grid *grid)
{
    return grid->images * grid->rows * grid->columns;
}

INLINE int64_t patch_step(const struct plan *plan)
{
    return skewed(plan->in_block * taps_of(&plan->shape));
}

/* Copies some channels of the images into the patches or, `backward`, adds those to the images. */
INLINE void move_patches(const struct plan *plan, struct range in, float *images, float *patches,
                         bool backward)
{
    const struct conv_shape shape = plan->shape;
    const int64_t taps = taps_of(&shape), pixels = shape.height * shape.width;
    const int64_t out_pixels = shape.out_height * shape.out_width;

    for (int64_t pixel = 0; pixel < pixels_of(&plan->grid); pixel++, patches += patch_step(plan))
        for (int64_t tap = 0; tap < taps; tap++) {
            const int64_t row = pixel % out_pixels / shape.out_width * shape.stride +
                                tap / shape.filter_width - shape.pad;
            const int64_t column = pixel % shape.out_width * shape.stride +
                                   tap % shape.filter_width - shape.pad;
            if (row < 0 || row >= shape.height || column < 0 || column >= shape.width) {
                for (int64_t channel = 0; !backward && channel < in.count; channel++)
                    patches[channel * taps + tap] = 0;
                continue;
            }
            float *source = images + (pixel / out_pixels * shape.in_channels + in.first) * pixels +
                            row * shape.width + column;
            for (int64_t channel = 0; channel < in.count; channel++)
                if (backward)
                    source[channel * pixels] += patches[channel * taps + tap];
                else
                    patches[channel * taps + tap] = source[channel * pixels];
        }
}

INLINE int64_t forward_list_floats(const struct plan *plan)
{
    return skewed(pixels_of(&plan->grid) * sizeof(struct dot_column) / 4);
}

struct sizes nchw_forward_few_sizes(const struct plan *plan)
{
    return (struct sizes){forward_list_floats(plan) + pixels_of(&plan->grid) * patch_step(plan)};
}

/* An item is a block of output channels. */
bool nchw_forward_few(const struct plan *plan, const struct arrays *arrays, int64_t item)
{
    const struct conv_shape *shape = &plan->shape;
    const struct range out = take_block(&item, shape->out_channels, plan->out_block);
    const int64_t taps = taps_of(shape), out_pixels = shape->out_height * shape->out_width;
    struct dot_column *list = (struct dot_column *)arrays->scratch;
    float *patches = arrays->scratch + forward_list_floats(plan);
    struct dots dots = {
        .row_count = out.count, .row_step = shape->in_channels * taps, .columns = patches,
        .column_list = list, .column_count = pixels_of(&plan->grid),
        .results = arrays->result + out.first * out_pixels, .result_step = out_pixels,
    };
    for (int64_t pixel = 0; pixel < dots.column_count; pixel++) {
        const int64_t image = pixel / out_pixels * shape->out_channels * out_pixels;
        list[pixel] = (struct dot_column){pixel * patch_step(plan), image + pixel % out_pixels};
    }
    bool suspect = false;
    for (int64_t first = 0; first < shape->in_channels; first += plan->in_block) {
        const struct range in = {first, least(plan->in_block, shape->in_channels - first)};
        move_patches(plan, in, (float *)arrays->first, patches, false);
        dots.rows = arrays->second + out.first * dots.row_step + first * taps;
        dots.length = in.count * taps;
        dots.add = first > 0;
        suspect |= nchw_dots(&dots);
    }
    return suspect;
}

INLINE int64_t backward_list_floats(const struct plan *plan)
{
    return skewed(plan->out_block * sizeof(struct term) / 4);
}

/* After the patches comes room for a copy of the last filters. */
struct sizes nchw_backward_few_sizes(const struct plan *plan)
{
    const int64_t rows = pixels_of(&plan->grid) + plan->out_block;
    return (struct sizes){backward_list_floats(plan) + rows * patch_step(plan)};
}

/* An item is a block of input channels. */
bool nchw_backward_few(const struct plan *plan, const struct arrays *arrays, int64_t item)
{
    const struct conv_shape *shape = &plan->shape;
    const struct range in = take_block(&item, shape->in_channels, plan->in_block);
    const int64_t taps = taps_of(shape), out_pixels = shape->out_height * shape->out_width;
    const int64_t filter_step = shape->in_channels * taps, pixels = shape->height * shape->width;
    struct term *terms = (struct term *)arrays->scratch;
    struct product product = {
        .rows = pixels_of(&plan->grid), .group_rows = out_pixels,
        .group_step = shape->out_channels * out_pixels, .columns = in.count * taps, .terms = terms,
        .results = arrays->scratch + backward_list_floats(plan), .result_step = patch_step(plan),
    };
    for (int64_t first = 0; first < shape->out_channels; first += plan->out_block) {
        const int64_t channels = least(plan->out_block, shape->out_channels - first);
        int64_t step = filter_step;
        product.vectors = arrays->second + first * filter_step + in.first * taps;
        if ((shape->out_channels - first - channels) * filter_step < LANES) {
            /* The product reads whole vectors, which would run past the end of the filters. */
            float *copy = product.results + product.rows * product.result_step;
            step = patch_step(plan);
            nchw_copy_rows(product.vectors, filter_step, channels, product.columns, copy, step);
            product.vectors = copy;
        }
        for (int64_t channel = 0; channel < channels; channel++)
            terms[channel] = (struct term){channel * out_pixels, channel * step};
        product.scalars = arrays->first + first * out_pixels;
        product.end_term = terms + channels;
        product.add = first > 0;
        nchw_product(&product);
    }
    for (int64_t image = 0; image < plan->grid.images; image++)
        memset(arrays->result + (image * shape->in_channels + in.first) * pixels, 0,
               in.count * pixels * sizeof(float));
    move_patches(plan, in, arrays->result, product.results, true);
    return false;
}
