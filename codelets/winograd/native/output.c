/* Sums at the points back to tiles of output pixels, cut off at the image's edge. */
#include "stages.h"

INLINE void transform_tile(const float *sums, float *target, int64_t row_step, int64_t ahead,
                           int64_t rows, int64_t columns, int tile)
{
    const int patch = tile + 2;
    vector half_done[MAX_TILE][MAX_PATCH], line[MAX_PATCH], done[MAX_TILE];

    ROLLED for (int column = 0; column < patch; column++) {
        UNROLLED for (int row = 0; row < patch; row++)
            line[row] = *(const vector *)&sums[(column * patch + row) * PANEL];
        transform_sums(line, done, tile);
        UNROLLED for (int row = 0; row < tile; row++)
            half_done[row][column] = done[row];
    }
    ROLLED for (int row = 0; row < rows; row++) {
        UNROLLED for (int step = 0; step < tile * LANES; step += LINE_FLOATS)
            prefetch(target, row * row_step + ahead + step);
        transform_sums(half_done[row], done, tile);
        UNROLLED for (int column = 0; column < tile; column++)
            if (column < columns)
                *(vector *)&target[row * row_step + column * LANES] = done[column];
    }
}

INLINE void transform_band(const struct winograd *conv, const struct layout *layout,
                           const struct block *block, const struct band *band, const float *sums,
                           float *target, int tile)
{
    const int64_t first_plane = band->first_panel * COLUMNS, plane_step = conv->target_plane_step;
    const int64_t planes = least(band->panels * COLUMNS, layout->out_planes - first_plane);
    const int64_t height = layout->out_height, width = layout->out_width;
    const struct place first_place = place_of(layout, block->first_tile, tile);

    for (int64_t plane = 0; plane < planes; plane++) {
        const float *panel = sums + plane / COLUMNS * layout->sum_panel_step;
        const float *next = panel + plane % COLUMNS * LANES;
        struct place place = first_place;
        for (int64_t row = 0; row < block->tiles; row++, next += layout->sum_tile_step) {
            const int64_t pixel = (place.image * height + place.top) * width + place.left;
            transform_tile(next, target + (first_plane + plane) * plane_step + pixel * LANES,
                           width * LANES, plane_step, least(tile, height - place.top),
                           width - place.left, tile);
            advance(&place, layout, tile);
        }
    }
}

void winograd_transform_output(const struct winograd *conv, const struct layout *layout,
                               const struct block *block, const struct band *band,
                               const float *sums, float *target)
{
    WITH_TILE(conv->tile, transform_band, conv, layout, block, band, sums, target)
}
