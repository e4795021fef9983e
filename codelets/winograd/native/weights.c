/* The weights pass, which is the forward one transposed. At each point,
 * sums[input channel][output channel] = patches[tile][input channel] × gradients[tile][output],
 * summed over a block's tiles. The sums go back to taps at once, since those are far fewer.
 *
 *   patches    [input plane][point][tile][LANES]    of one block
 *   gradients  [panel][point][tile][PANEL]          of one block and one band
 *   sums       [lane][point][PANEL]                 of one input plane and one panel */
#include "stages.h"

enum { CHANNEL_ROWS = LANES == 16 ? 8 : 4, PLANE_WEIGHTS = TAPS * TAPS * LANES * PANEL };

int64_t winograd_weights_scratch_floats(const struct winograd *conv)
{
    const struct layout layout = winograd_layout(conv);
    return layout.points * (layout.in_planes * layout.plane_point_step +
                            layout.band_panels * layout.gradient_point_step) +
           LANES * layout.sum_tile_step;
}

INLINE void transform_gradient(const float *pixels, int64_t row_step, int64_t rows, int64_t columns,
                               float *points, int64_t point_step, int tile)
{
    vector half_done[MAX_PATCH][MAX_TILE], line[MAX_TILE], done[MAX_PATCH];

    ROLLED for (int row = 0; row < tile; row++) {
        const int64_t inside = row < rows ? columns : 0;
        UNROLLED for (int column = 0; column < tile; column++) {
            line[column] = (vector){0};
            if (column < inside)
                line[column] = *(const vector *)&pixels[row * row_step + column * LANES];
        }
        UNROLLED for (int step = 0; step < tile * LANES; step += LINE_FLOATS)
            prefetch(pixels, row * row_step + 2 * tile * LANES + step);
        transpose_of_sums(line, done, tile);
        UNROLLED for (int column = 0; column < tile + 2; column++)
            half_done[column][row] = done[column];
    }
    ROLLED for (int column = 0; column < tile + 2; column++) {
        transpose_of_sums(half_done[column], done, tile);
        UNROLLED for (int row = 0; row < tile + 2; row++, points += point_step)
            *(vector *)points = done[row];
    }
}

INLINE void transform_gradient_plane(const struct layout *layout, const struct block *block,
                                     const float *plane, float *points, int64_t point_step,
                                     int tile)
{
    const int64_t height = layout->out_height, width = layout->out_width;
    struct place place = place_of(layout, block->first_tile, tile);

    for (int64_t row = 0; row < block->tiles; row++, advance(&place, layout, tile)) {
        const int64_t pixel = (place.image * height + place.top) * width + place.left;
        transform_gradient(plane + pixel * LANES, width * LANES, height - place.top,
                           width - place.left, points + row * PANEL, point_step, tile);
    }
}

/* The columns of a last panel that lie past the last plane keep what they held. */
STAGE void winograd_transform_gradient(const struct winograd *conv, const struct layout *layout,
                                       const struct block *block, int64_t panel,
                                       const float *gradient, float *points)
{
    const int64_t end = least((panel + 1) * COLUMNS, layout->out_planes);
    for (int64_t plane = panel * COLUMNS; plane < end; plane++, points += LANES)
        WITH_TILE(conv->tile, transform_gradient_plane, layout, block,
                  gradient + plane * conv->target_plane_step, points, layout->gradient_point_step)
}

STAGE void winograd_multiply_tiles(struct layout layout, int64_t tiles, const float *patches,
                                   const float *gradients, float *target)
{
    for (int64_t point = 0; point < layout.points; point++, target += PANEL) {
        ROLLED for (int first = 0; first < LANES; first += CHANNEL_ROWS) {
            vector sums[CHANNEL_ROWS][COLUMNS] = {{{0}}};
            for (int64_t tile = 0; tile < tiles; tile++) {
                const vector *factors = (const vector *)(gradients + tile * PANEL);
                prefetch(patches, layout.plane_point_step + tile * LANES);
                UNROLLED for (int row = 0; row < CHANNEL_ROWS; row++) {
                    const vector pixel = patches[tile * LANES + first + row] - (vector){0};
                    UNROLLED for (int column = 0; column < COLUMNS; column++)
                        sums[row][column] += factors[column] * pixel;
                }
            }
            float *results = target + first * layout.sum_tile_step;
            UNROLLED for (int row = 0; row < CHANNEL_ROWS; row++, results += layout.sum_tile_step)
                UNROLLED for (int column = 0; column < COLUMNS; column++)
                    ((vector *)results)[column] = sums[row][column];
        }
        patches += layout.plane_point_step;
        gradients += layout.gradient_point_step;
    }
}

INLINE void transform_filter_sums(const float *sums, float *filter, int64_t tap_step, bool add,
                                  int tile)
{
    const int patch = tile + 2;
    vector half_done[TAPS][MAX_PATCH], line[MAX_PATCH], done[TAPS];

    UNROLLED for (int column = 0; column < patch; column++) {
        UNROLLED for (int row = 0; row < patch; row++)
            line[row] = *(const vector *)&sums[(column * patch + row) * PANEL];
        transpose_of_taps(line, done, tile);
        UNROLLED for (int row = 0; row < TAPS; row++)
            half_done[row][column] = done[row];
    }
    UNROLLED for (int row = 0; row < TAPS; row++) {
        transpose_of_taps(half_done[row], done, tile);
        UNROLLED for (int column = 0; column < TAPS; column++, filter += tap_step) {
            prefetch(filter, PLANE_WEIGHTS);
            if (add)
                done[column] += *(vector *)filter;
            *(vector *)filter = done[column];
        }
    }
}

STAGE void winograd_transform_weights(const struct winograd *conv, const float *sums,
                                      int64_t sum_step, struct filter_target target, bool add)
{
    for (int lane = 0; lane < LANES; lane++, sums += sum_step, target.filters += target.lane_step)
        ROLLED for (int offset = 0; offset < PANEL; offset += LANES)
            WITH_TILE(conv->tile, transform_filter_sums, sums + offset, target.filters + offset,
                      target.tap_step, add)
}

void winograd_weights(const struct winograd *conv, const struct share *share, const float *source,
                      const float *gradient, float *target, float *scratch)
{
    const struct layout layout = winograd_layout(conv);
    const int64_t tiles = conv->batch * layout.tiles_down * layout.tiles_across;
    const int64_t plane_floats = layout.points * layout.plane_point_step;
    const int64_t panel_floats = layout.points * layout.gradient_point_step;
    float *gradients = scratch + layout.in_planes * plane_floats;
    float *sums = gradients + layout.band_panels * panel_floats;
    /* With one band a plane's patches are used once, and all planes can share a place. */
    const int64_t plane_step = share->end_band - share->first_band > 1 ? plane_floats : 0;

    for (int64_t first = 0; first < tiles; first += conv->block_tiles) {
        const struct block block = {first, least(conv->block_tiles, tiles - first)};
        for (int64_t index = share->first_band; index < share->end_band; index++) {
            const struct band band = winograd_band(&layout, index);
            for (int64_t panel = 0; panel < band.panels; panel++)
                winograd_transform_gradient(conv, &layout, &block, band.first_panel + panel,
                                            gradient, gradients + panel * panel_floats);
            for (int64_t plane = share->first; plane < share->end; plane++) {
                float *patches = scratch + plane * plane_step;
                if (index == share->first_band)
                    winograd_transform_plane(conv, &layout, &block,
                                             source + plane * conv->source_plane_step, patches);
                for (int64_t panel = 0; panel < band.panels; panel++) {
                    const int64_t place = (band.first_panel + panel) * layout.in_planes + plane;
                    winograd_multiply_tiles(layout, block.tiles, patches,
                                            gradients + panel * panel_floats, sums);
                    const struct filter_target filters = {target + place * PLANE_WEIGHTS, PANEL,
                                                          LANES * PANEL};
                    winograd_transform_weights(conv, sums, layout.sum_tile_step, filters,
                                               first > 0);
                }
            }
        }
    }
}
