/* Filters to points. Channels past the last become zeros. */
#include "stages.h"

enum { FILTER_FLOATS = TAPS * TAPS };

/* The filters from one input channel to the LANES output channels that start at `first`. */
INLINE void gather_taps(const struct winograd *conv, const float *plain, bool backward,
                        int64_t channel, int64_t first, vector *taps)
{
    const int64_t lanes = channel < conv->in_channels ? conv->out_channels - first : 0;
    for (int tap = 0; tap < FILTER_FLOATS; tap++)
        taps[tap] = (vector){0};
    for (int lane = 0; lane < least(lanes, LANES); lane++) {
        const int64_t filter = backward ? channel * conv->out_channels + first + lane
                                        : (first + lane) * conv->in_channels + channel;
        const float *weights = plain + filter * FILTER_FLOATS;
        UNROLLED for (int tap = 0; tap < FILTER_FLOATS; tap++)
            taps[tap][lane] = weights[backward ? FILTER_FLOATS - 1 - tap : tap];
    }
}

INLINE void transform_filter(const vector *taps, float *points, int64_t point_step, int tile)
{
    vector half_done[MAX_PATCH][TAPS], done[MAX_PATCH];

    ROLLED for (int row = 0; row < TAPS; row++) {
        transform_taps(taps + row * TAPS, done, tile);
        UNROLLED for (int column = 0; column < tile + 2; column++)
            half_done[column][row] = done[column];
    }
    ROLLED for (int column = 0; column < tile + 2; column++) {
        transform_taps(half_done[column], done, tile);
        UNROLLED for (int row = 0; row < tile + 2; row++, points += point_step)
            *(vector *)points = done[row];
    }
}

void winograd_transform_filters(const struct winograd *conv, const float *plain, bool backward,
                                float *filters)
{
    const struct layout layout = winograd_layout(conv);

    for (int64_t panel = 0; panel < layout.panels; panel++) {
        const struct band band = winograd_band(&layout, panel / layout.band_panels);
        float *points = filters + band.filter_offset;
        points += (panel - band.first_panel) * layout.depth * PANEL;
        for (int64_t channel = 0; channel < layout.depth; channel++)
            for (int column = 0; column < COLUMNS; column++, points += LANES) {
                vector taps[FILTER_FLOATS];
                gather_taps(conv, plain, backward, channel, panel * PANEL + column * LANES, taps);
                WITH_TILE(conv->tile, transform_filter, taps, points, band.filter_point_step)
            }
    }
}
