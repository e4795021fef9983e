#include "regions.h"

void winograd_read_plane(struct images images, struct region region, int64_t first_channel,
                         float *plane)
{
    const int64_t pixels = images.height * images.width;
    const struct lane_rows channels = {pixels, images.channels - first_channel, LANES * pixels};
    vector *line = (vector *)plane;

    for (int64_t image = region.image; image < region.image + region.images; image++)
        for (int64_t row = region.top; row < region.top + region.rows; row++) {
            const int64_t start = (image * images.channels + first_channel) * pixels;
            if (row >= 0 && row < images.height)
                rows_to_vectors(address_of(images.values, start + row * images.width), channels,
                                region.left, region.columns, images.width, line);
            else
                memset(line, 0, region.columns * sizeof *line);
            line += region.columns;
        }
}

void winograd_read_input(const struct conv_shape *shape, struct region region, const float *input,
                         int64_t first_channel, float *plane, float *peaks)
{
    const struct images images = {input, shape->in_channels, shape->height, shape->width};
    region.top -= shape->pad, region.rows += TAPS - 1;
    region.left -= shape->pad, region.columns += TAPS - 1;
    winograd_read_plane(images, region, first_channel, plane);

    /* From both ends, so that two maxima are under way at a time. */
    const vector *low = (vector *)plane, *high = low + region.images * region.rows * region.columns;
    vector lower = load(peaks), upper = {0};
    while (low < high) {
        lower = larger_magnitudes(lower, *low++);
        upper = larger_magnitudes(upper, *--high);
    }
    store(peaks, larger_magnitudes(lower, upper));
}

const struct named_task named_tasks[] = {
    {"filters", winograd_filters, winograd_images_sizes},
    {"images", winograd_images, winograd_images_sizes},
    {"term_sizes", winograd_term_sizes, winograd_images_sizes},
    {"gradient", winograd_gradient, winograd_gradient_sizes},
    {0},
};
