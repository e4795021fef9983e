#include "staging.h"

#include "../lanes.h"

/* How many channels ahead of the copy the source is prefetched. */
enum { CHANNELS_AHEAD = 2 };
enum { MOST_SHUFFLED_STRIDE = 4, GROUP_FLOATS = 2048 };

/* Consecutive channels of NCHW images, and the step between their copies. */
struct planes {
    const float *pixels;
    int64_t count, height, width, image_step, copy_step;
};

/* The copies for the taps across. With the longer strides one pass makes them all. */
struct copies {
    int64_t count, step;
};

/* The lanes start a stride apart, so transposing them gives a vector for each tap. */
static void copy_by_transposing(const float *row, int64_t width, int64_t at, int64_t stride,
                                struct copies copies, float *line)
{
    for (int64_t tap = 0; tap < copies.count; tap += LANES, at += LANES) {
        vector block[LANES];
        if (at >= 0 && at + (LANES - 1) * stride + LANES <= width)
            UNROLLED for (int lane = 0; lane < LANES; lane++)
                block[lane] = load(row + at + lane * stride);
        else
            UNROLLED for (int lane = 0; lane < LANES; lane++)
                block[lane] = load_inside(row, at + lane * stride, width);
        transpose(block);
        UNROLLED for (int lane = 0; lane < LANES; lane++)
            if (tap + lane < copies.count)
                store(line + (tap + lane) * copies.step, block[lane]);
    }
}

/* Every stride-th float of as many vectors. */
INLINE vector thinned(const vector *parts, int stride)
{
    if (stride == 1)
        return parts[0];
    if (stride == 3)
        return SHUFFLE(SHUFFLE(parts[0], parts[1], THIRDS_OF_TWO), parts[2], THIRDS_OF_LAST);
    const vector low = SHUFFLE(parts[0], parts[1], EVEN_LANES);
    if (stride == 2)
        return low;
    return SHUFFLE(low, SHUFFLE(parts[2], parts[3], EVEN_LANES), EVEN_LANES);
}

/* Writes whole vectors, so lines must be copied in order. */
INLINE void copy_line(const float *row, int64_t width, int64_t at, int64_t stride, int64_t ahead,
                      int64_t count, struct copies copies, float *line)
{
    for (int64_t column = 0; column < count; column += LANES, at += stride * LANES) {
        if (stride > MOST_SHUFFLED_STRIDE) {
            for (int64_t lane = 0; lane < LANES; lane++)
                prefetch(row, at + ahead + lane * stride);
            copy_by_transposing(row, width, at, stride, copies, line + column);
            continue;
        }
        vector parts[MOST_SHUFFLED_STRIDE];
        UNROLLED for (int part = 0; part < MOST_SHUFFLED_STRIDE; part++)
            if (part < stride) {
                prefetch(row, at + part * LANES + ahead);
                parts[part] = load_inside(row, at + part * LANES, width);
            }
        store(line + column, thinned(parts, stride));
    }
}

/* Lines of one vector all have the same masks. */
INLINE void copy_short_lines(const float *row, int64_t image_step, int64_t width,
                             struct region window, int64_t stride, int64_t ahead, float *line)
{
    lane_mask masks[MOST_SHUFFLED_STRIDE];
    UNROLLED for (int part = 0; part < MOST_SHUFFLED_STRIDE; part++)
        masks[part] = lanes_inside(window.left + part * LANES, width);
    for (int64_t image = 0, at = window.left; image < window.images; image++, at += image_step) {
        vector parts[MOST_SHUFFLED_STRIDE];
        UNROLLED for (int part = 0; part < MOST_SHUFFLED_STRIDE; part++)
            if (part < stride)
                parts[part] = load_masked(address_of(row, at + part * LANES), masks[part]);
        prefetch(row, at + ahead);
        store(line + image * window.columns, thinned(parts, stride));
    }
}

INLINE void copy_channel(struct planes plane, struct region window, int64_t stride,
                        struct copies copies, float *staged)
{
    const int64_t ahead = CHANNELS_AHEAD * plane.height * plane.width;
    const int64_t line = window.images * window.columns;
    const float *pixels = plane.pixels + window.image * plane.image_step;

    for (int64_t row = 0, top = window.top; row < window.rows; row++, top += stride) {
        if (top < 0 || top >= plane.height)
            for (int64_t copy = 0; copy < copies.count; copy++)
                for (int64_t at = 0; at < line; at += LANES)
                    store(staged + copy * copies.step + at, (vector){0});
        else if (window.columns <= LANES && stride <= MOST_SHUFFLED_STRIDE)
            copy_short_lines(pixels + top * plane.width, plane.image_step, plane.width, window,
                             stride, ahead, staged);
        else
            for (int64_t image = 0; image < window.images; image++)
                copy_line(pixels + image * plane.image_step + top * plane.width, plane.width,
                          window.left, stride, ahead, window.columns, copies,
                          staged + image * window.columns);
        staged += line;
    }
    for (int64_t copy = 0; copy < copies.count; copy++)
        store(staged + copy * copies.step, (vector){0});
}

INLINE void copy_window(struct planes planes, struct region window, int64_t stride,
                        struct copies copies, float *staged)
{
    for (int64_t channel = 0; channel < planes.count; channel++, staged += planes.copy_step) {
        copy_channel(planes, window, stride, copies, staged);
        planes.pixels += planes.height * planes.width;
    }
}

/* For a window of one row that lies inside the images. */
static void copy_runs(struct planes planes, struct region window, float *staged)
{
    const int64_t pixels = planes.height * planes.width, whole = window.columns / LANES * LANES;
    const int64_t ahead = ceil_div(PREFETCHED_FLOATS, window.images * window.columns) * pixels;
    const lane_mask tail = lanes_between(0, window.columns - whole);
    const int64_t corner =
        window.image * planes.image_step + window.top * planes.width + window.left;

    for (int64_t channel = 0; channel < planes.count; channel++) {
        float *line = staged + channel * planes.copy_step;
        for (int64_t image = 0; image < window.images; image++, line += window.columns) {
            const float *run =
                planes.pixels + corner + channel * pixels + image * planes.image_step;
            for (int64_t at = 0; at < whole; at += LANES) {
                prefetch(run, at + ahead);
                store(line + at, load(run + at));
            }
            prefetch(run, whole + ahead);
            store(line + whole, load_masked(run + whole, tail));
        }
    }
}

static void copy_unstrided(struct planes planes, struct region window, float *staged)
{
    if (window.images == 1 && window.left == 0 && window.columns == planes.width) {
        const int64_t width = planes.width; /* Then the rows are one run. */
        window = (struct region){window.image, 0, window.top * width, 1, 1, window.rows * width};
        planes.width *= planes.height, planes.height = 1;
    }
    if (window.rows == 1 && window.top >= 0 && window.top < planes.height && window.left >= 0 &&
        window.left + window.columns <= planes.width)
        copy_runs(planes, window, staged);
    else
        copy_window(planes, window, 1, (struct copies){1, 0}, staged);
}

STAGE void nchw_stage_gradient(const struct conv_shape *shape, const struct region *window,
                               const float *gradient, struct range channels, float *staged,
                               int64_t step)
{
    const int64_t pixels = shape->out_height * shape->out_width;
    copy_unstrided((struct planes){gradient + channels.first * pixels, channels.count,
                                   shape->out_height, shape->out_width,
                                   shape->out_channels * pixels, step},
                   *window, staged);
}

/* The copies of one phase. */
static void copy_phase(struct planes planes, struct region window, int64_t stride,
                       struct copies copies, float *staged)
{
    const struct copies one = {1, 0};
    if (stride > MOST_SHUFFLED_STRIDE) {
        copy_window(planes, window, stride, copies, staged);
        return;
    }
    for (int64_t tap = 0; tap < copies.count; tap++, window.left++)
        if (stride == 1)
            copy_unstrided(planes, window, staged + tap * copies.step);
        else if (stride == 2)
            copy_window(planes, window, 2, one, staged + tap * copies.step);
        else if (stride == 3)
            copy_window(planes, window, 3, one, staged + tap * copies.step);
        else
            copy_window(planes, window, 4, one, staged + tap * copies.step);
}

void nchw_stage_input(const struct plan *plan, const struct region *region, const float *input,
                      struct range channels, float *staged)
{
    const struct conv_shape shape = plan->shape;
    const struct staging staging = staging_of(&shape, &plan->grid, region);
    const int64_t pixels = shape.height * shape.width, stride = shape.stride;
    const int64_t full_phases = (shape.filter_height - 1) % stride + 1;
    const int64_t rows = region->rows + (shape.filter_height - 1) / stride;
    const struct copies copies = {staging.copies, staging.tap_step};
    struct region window = *region;
    window.left = region->left * stride - shape.pad;
    window.columns += shape.filter_width - staging.copies;

    /* As many channels at a time as stay in L1 from one copy to the next. */
    const int64_t group = ceil_div(GROUP_FLOATS, staging.channel_step);
    for (int64_t done = 0; done < channels.count; done += group)
        for (int64_t phase = 0; phase < staging.phases; phase++) {
            const struct planes planes = {
                input + (channels.first + done) * pixels, least(group, channels.count - done),
                shape.height, shape.width, shape.in_channels * pixels, staging.channel_step};
            window.top = region->top * stride + phase - shape.pad;
            window.rows = rows - (phase >= full_phases);
            copy_phase(planes, window, stride, copies,
                       staged + done * staging.channel_step + phase * staging.phase_step);
        }
}

void nchw_locate_taps(const struct plan *plan, const struct region *region, int64_t channels,
                      int64_t *starts, int64_t step)
{
    const struct conv_shape *shape = &plan->shape;
    const struct staging staging = staging_of(shape, &plan->grid, region);
    const int64_t taps = taps_of(shape);
    int64_t *next = starts;

    for (int64_t down = 0; down < shape->filter_height; down++) {
        const int64_t start =
            down % shape->stride * staging.phase_step + down / shape->stride * staging.line;
        for (int64_t across = 0; across < shape->filter_width; across++, next += step)
            *next = start + across * staging.tap_step;
    }
    for (int64_t index = taps; index < channels * taps; index++)
        starts[index * step] = starts[(index - taps) * step] + staging.channel_step;
}
