/* Patches of input pixels to points. The images hold no padding: it reads as zero here. */
#include "stages.h"

static float padding[LANES]; /* Not const, so that the choice of address stays a select. */

/* The part of a patch that lies inside the image, and the offset of its corner, which may not. */
struct window {
    int64_t corner;
    unsigned row_mask, column_mask;
};

INLINE unsigned inside_mask(int64_t first, int64_t size, int patch)
{
    unsigned mask = 0;
    UNROLLED for (int step = 0; step < patch; step++)
        mask |= (unsigned)(first + step >= 0 && first + step < size) << step;
    return mask;
}

INLINE struct window window_of(const struct winograd *conv, struct place place, int patch)
{
    const int64_t top = place.top - conv->pad, left = place.left - conv->pad;
    return (struct window){((place.image * conv->height + top) * conv->width + left) * LANES,
                           inside_mask(top, conv->height, patch),
                           inside_mask(left, conv->width, patch)};
}

INLINE void transform_patch(const float *plane, struct window window, int64_t row_step,
                            int64_t ahead, float *points, int64_t point_step, int tile)
{
    const int patch = tile + 2;
    vector half_done[MAX_PATCH][MAX_PATCH], line[MAX_PATCH], done[MAX_PATCH];

    ROLLED for (int row = 0; row < patch; row++) {
        const int64_t at = window.corner + row * row_step;
        const unsigned inside = window.row_mask >> row & 1 ? window.column_mask : 0;
        if (inside == (1u << patch) - 1)
            UNROLLED for (int column = 0; column < patch; column++)
                line[column] = *(const vector *)&plane[at + column * LANES];
        else
            UNROLLED for (int column = 0; column < patch; column++)
                line[column] = *(const vector *)(inside >> column & 1 ? &plane[at + column * LANES]
                                                                      : padding);
        UNROLLED for (int step = 0; step < tile * LANES; step += LINE_FLOATS)
            prefetch(plane, at + ahead + 2 * LANES + step);
        transform_pixels(line, done, tile);
        UNROLLED for (int column = 0; column < patch; column++)
            half_done[column][row] = done[column];
    }
    ROLLED for (int column = 0; column < patch; column++) {
        transform_pixels(half_done[column], done, tile);
        UNROLLED for (int row = 0; row < patch; row++, points += point_step)
            *(vector *)points = done[row];
    }
}

INLINE void transform_block(const struct winograd *conv, const struct layout *layout,
                            const struct block *block, int64_t first_plane, int64_t end_plane,
                            const float *source, float *patches, int tile)
{
    const int64_t row_step = conv->width * LANES, plane_step = conv->source_plane_step;
    const int64_t point_step = layout->patch_point_step;
    struct place place = place_of(layout, block->first_tile, tile);

    for (int64_t first = 0; first < block->tiles; first += group_rows(block, first)) {
        const int rows = group_rows(block, first), tiles = least(rows, block->tiles - first);
        struct window windows[ROWS];
        for (int row = 0; row < tiles; row++, advance(&place, layout, tile))
            windows[row] = window_of(conv, place, tile + 2);

        for (int64_t plane = first_plane; plane < end_plane; plane++) {
            float *group = patches + first * layout->depth + plane * rows * LANES;
            for (int row = 0; row < tiles; row++)
                transform_patch(source + plane * plane_step, windows[row], row_step, plane_step,
                                group + row * LANES, point_step, tile);
        }
    }
}

void winograd_transform_input(const struct winograd *conv, const struct layout *layout,
                              const struct block *block, int64_t first_plane, int64_t end_plane,
                              const float *source, float *patches)
{
    WITH_TILE(conv->tile, transform_block, conv, layout, block, first_plane, end_plane, source,
              patches)
}

INLINE void transform_plane(const struct winograd *conv, const struct layout *layout,
                            const struct block *block, const float *plane, float *patches,
                            int tile)
{
    const int64_t point_step = layout->plane_point_step;
    struct place place = place_of(layout, block->first_tile, tile);
    for (int64_t row = 0; row < block->tiles; row++, advance(&place, layout, tile))
        transform_patch(plane, window_of(conv, place, tile + 2), conv->width * LANES,
                        2 * tile * LANES, patches + row * LANES, point_step, tile);
}

void winograd_transform_plane(const struct winograd *conv, const struct layout *layout,
                              const struct block *block, const float *plane, float *patches)
{
    WITH_TILE(conv->tile, transform_plane, conv, layout, block, plane, patches)
}
