/* At each point, sums[tile][output channel] = patches[tile][channel] × filters[channel][output]. */
#include "stages.h"

/* A slab of a panel stays in L1 while the groups pass. Short sums also round less. */
enum { SLAB_CHANNELS = 128 };

/* The filters that come next. Each group fetches its part of them, `step` floats per channel. */
struct lookahead {
    int64_t offset, step;
};

/* With no register to spare, GCC lets each last use overwrite its operand, shuffles the sums to
 * make up for it, and spills one. A use after the last keeps every value where it is. */
#if defined(__AVX2__) && LANES == 8
#define STILL_IN_USE(value) __asm__ volatile("" : : "x"(value))
#else
#define STILL_IN_USE(value)
#endif

/* Sixteen lanes give one step enough work to hide the loop. */
#if LANES == 16
#define OVER_LANES ROLLED
#else
#define OVER_LANES UNROLLED
#endif

INLINE void add_channel(vector sums[][COLUMNS], const float *pixels, const float *filters, int rows)
{
    vector factors[COLUMNS];
    UNROLLED for (int column = 0; column < COLUMNS; column++)
        factors[column] = ((const vector *)filters)[column];
    UNROLLED for (int row = 0; row < rows; row++) {
        const vector pixel = pixels[row * LANES] - (vector){0};
        UNROLLED for (int column = 0; column < COLUMNS; column++)
            sums[row][column] += factors[column] * pixel;
        STILL_IN_USE(pixel);
        UNROLLED for (int column = 0; column < COLUMNS; column++) {
            STILL_IN_USE(sums[row][column]);
            STILL_IN_USE(factors[column]);
        }
    }
}

INLINE void multiply_group(const float *patches, const float *filters, int64_t channels,
                           struct lookahead ahead, float *target, int64_t tile_step, bool add,
                           int rows)
{
    /* The 6×2 tile has no slot to spare: fetching at every lane cost it 4%. */
    const int lanes_per_prefetch = rows * COLUMNS == 12 ? 2 : 1;
    const float *next = filters, *end = filters + channels * PANEL;
    vector sums[ROWS][COLUMNS];

    UNROLLED for (int row = 0; row < rows; row++)
        UNROLLED for (int column = 0; column < COLUMNS; column++)
            sums[row][column] = (vector){0};
    do {
        OVER_LANES for (int lane = 0; lane < LANES; lane++, next += PANEL) {
            add_channel(sums, patches + lane, next, rows);
            if (lane % lanes_per_prefetch == 0) {
                prefetch(filters, ahead.offset);
                ahead.offset += lanes_per_prefetch * ahead.step;
            }
        }
        patches += rows * LANES;
    } while (next != end);

    UNROLLED for (int row = 0; row < rows; row++, target += tile_step)
        UNROLLED for (int column = 0; column < COLUMNS; column++)
            if (add)
                ((vector *)target)[column] += sums[row][column];
            else
                ((vector *)target)[column] = sums[row][column];
}

INLINE void multiply_panel(const struct layout *layout, const struct block *block,
                           const struct band *band, const float *patches, const float *filters,
                           int64_t ahead_step, float *sums)
{
    const int64_t depth = layout->depth, tile_step = layout->sum_tile_step;
    const int64_t end = band->first_channel + band->channels;

    for (int64_t slab = band->first_channel; slab < end; slab += SLAB_CHANNELS) {
        const int64_t channels = least(SLAB_CHANNELS, end - slab);
        const float *panel = filters + (slab - band->first_channel) * PANEL;
        struct lookahead ahead = {channels * PANEL, ahead_step};
        for (int64_t first = 0; first < block->tiles; first += group_rows(block, first)) {
            const float *group = patches + first * depth;
            float *target = sums + first * tile_step;
            if (group_rows(block, first) == ROWS)
                multiply_group(group + slab * ROWS, panel, channels, ahead, target, tile_step,
                               slab > 0, ROWS);
            else
                multiply_group(group + slab * SHORT_ROWS, panel, channels, ahead, target,
                               tile_step, slab > 0, SHORT_ROWS);
            ahead.offset += channels * ahead.step;
        }
    }
}

void winograd_multiply(const struct layout *layout, const struct block *block,
                       const struct band *band, const float *patches, const float *filters,
                       float *sums)
{
    const struct layout sizes = *layout; /* Copies, which no store of a vector can alias. */
    const struct block tiles = *block;
    const struct band own = *band;
    const int64_t ahead_step = ceil_div(PANEL, ceil_div(tiles.tiles, ROWS));

    for (int64_t point = 0; point < sizes.points; point++) {
        const float *panels = filters + own.filter_offset + point * own.filter_point_step;
        for (int64_t panel = 0; panel < own.panels; panel++)
            multiply_panel(&sizes, &tiles, &own, patches + point * sizes.patch_point_step,
                           panels + panel * own.channels * PANEL, ahead_step,
                           sums + panel * sizes.sum_panel_step + point * PANEL);
    }
}
