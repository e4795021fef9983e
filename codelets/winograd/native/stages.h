/* What the stages of winograd.h share: the register tile, and the arrays between the stages.
 *
 *   filters  [band][point][panel][input channel][PANEL]      in the order that they are read
 *   patches  [point][group][input plane][tile][LANES]        of one block of tiles
 *   sums     [panel][tile][point][PANEL]                     of one block and one band
 *
 * A group is the tiles, and a panel the output channels, that one register tile covers. */
#pragma once
#include "transforms.h"
#include "winograd.h"

#if LANES == 16
enum { ROWS = 12, COLUMNS = 2 };
#elif defined(__aarch64__)
enum { ROWS = 6, COLUMNS = 4 };
#else
enum { ROWS = 6, COLUMNS = 2 };
#endif
enum { SHORT_ROWS = ROWS * 2 / 3, PANEL = COLUMNS * LANES };

/* Calls `function(..., tile)` with a constant tile, so that its loops unroll into registers. */
#define WITH_TILE(tile, function, ...)               \
    switch (tile) {                                  \
    case 2: function(__VA_ARGS__, 2); break;         \
    case 3: function(__VA_ARGS__, 3); break;         \
    case 4: function(__VA_ARGS__, 4); break;         \
    case 5: function(__VA_ARGS__, 5); break;         \
    case 6: function(__VA_ARGS__, 6); break;         \
    default: function(__VA_ARGS__, MAX_TILE); break; \
    }

/* The sizes that follow from a `struct winograd`; Layout in extension.py has the same. */
struct layout {
    int64_t out_height, out_width, tiles_down, tiles_across, points;
    int64_t in_planes, out_planes, depth, panels, band_panels, block_rows;
    int64_t patch_point_step, sum_tile_step, sum_panel_step;
    int64_t plane_point_step, gradient_point_step; /* in the weights pass */
};

/* Consecutive tiles. The first `full_rows` go in groups of ROWS, the rest in short groups. */
struct block {
    int64_t first_tile, tiles, full_rows;
};

/* Consecutive panels, over the input channels whose filters are at hand: all, or whole planes. */
struct band {
    int64_t first_panel, panels, filter_offset, filter_point_step;
    int64_t first_channel, channels;
};

/* Where a tile's output starts. */
struct place {
    int64_t image, top, left;
};

INLINE int group_rows(const struct block *block, int64_t first_row)
{
    return first_row < block->full_rows ? ROWS : SHORT_ROWS;
}

INLINE struct place place_of(const struct layout *layout, int64_t index, int tile)
{
    const int64_t row = index / layout->tiles_across;
    return (struct place){row / layout->tiles_down, row % layout->tiles_down * tile,
                          index % layout->tiles_across * tile};
}

INLINE void advance(struct place *place, const struct layout *layout, int tile)
{
    if ((place->left += tile) < layout->out_width)
        return;
    place->left = 0;
    if ((place->top += tile) < layout->out_height)
        return;
    place->top = 0;
    place->image++;
}

HIDDEN struct layout winograd_layout(const struct winograd *);
HIDDEN struct band winograd_band(const struct layout *, int64_t index);
HIDDEN struct block winograd_block(int64_t first_tile, int64_t tiles);
/* If there are `norms`, they get each filter's length, as [panel][input channel][PANEL]. */
HIDDEN void winograd_transform_band(const struct winograd *, const struct layout *,
                                    const struct band *, const float *plain, bool backward,
                                    float *filters, float *norms);
HIDDEN void winograd_transform_input(const struct winograd *, const struct layout *,
                                     const struct block *, int64_t first_plane, int64_t end_plane,
                                     const float *source, float *patches);
HIDDEN void winograd_transform_plane(const struct winograd *, const struct layout *,
                                     const struct block *, const float *plane, float *patches);
HIDDEN void winograd_multiply(const struct layout *, const struct block *, const struct band *,
                              const float *patches, const float *filters, float *sums);
HIDDEN void winograd_transform_output(const struct winograd *, const struct layout *,
                                      const struct block *, const struct band *, const float *sums,
                                      float *target);

/* The stages of the weights pass, whose arrays weights.c describes. */
HIDDEN void winograd_transform_gradient(const struct winograd *, const struct layout *,
                                        const struct block *, int64_t panel, const float *gradient,
                                        float *points);
HIDDEN void winograd_multiply_tiles(struct layout, int64_t tiles, const float *patches,
                                    const float *gradients, float *target);

/* Where the filters of one input plane and one panel go, and the steps between their vectors. */
struct filter_target {
    float *filters;
    int64_t lane_step, tap_step;
};
HIDDEN void winograd_transform_weights(const struct winograd *, const float *sums, int64_t sum_step,
                                       struct filter_target, bool add);
