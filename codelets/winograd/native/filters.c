/* Filters to points. Channels past the last become zeros. */
#include <float.h>

#include "../../native/lanes.h"
#include "stages.h"

/* The taps from one plane of input channels to the LANES output channels that start at `first`. */
static void gather_plane(const struct winograd *conv, const float *plain, bool backward,
                         int64_t channel, int64_t first, vector *taps)
{
    const int64_t lanes = conv->out_channels - first, left = conv->in_channels - channel;
    if (!backward) {
        const int64_t step = conv->in_channels * FILTER_FLOATS;
        const struct lane_rows rows = {step, lanes, LANES * FILTER_FLOATS};
        rows_to_vectors(address_of(plain, first * step), rows, channel * FILTER_FLOATS,
                        LANES * FILTER_FLOATS, step, taps);
        return;
    }
    const int64_t step = conv->out_channels * FILTER_FLOATS;
    for (int64_t lane = 0; lane < LANES; lane++, taps += FILTER_FLOATS) {
        const struct lane_rows rows = {FILTER_FLOATS, lane < left ? lanes : 0, LANES * step};
        vector turned[FILTER_FLOATS + LANES];
        rows_to_vectors(address_of(plain, (channel + lane) * step + first * FILTER_FLOATS), rows, 0,
                        FILTER_FLOATS, FILTER_FLOATS, turned);
        UNROLLED for (int tap = 0; tap < FILTER_FLOATS; tap++)
            taps[tap] = turned[FILTER_FLOATS - 1 - tap];
    }
}

/* Never too short: squares that underflow are made up for. */
INLINE vector length_of(const vector *taps)
{
    vector squares = FLT_MIN - (vector){0};
    UNROLLED for (int tap = 0; tap < FILTER_FLOATS; tap++)
        squares += taps[tap] * taps[tap];
    return square_roots(squares);
}

INLINE void transform_filter(const vector *taps, float *points, int64_t point_step, int tile)
{
    vector half_done[MAX_PATCH][TAPS], done[MAX_PATCH];

    UNROLLED for (int row = 0; row < TAPS; row++) {
        transform_taps(taps + row * TAPS, done, tile);
        UNROLLED for (int column = 0; column < tile + 2; column++)
            half_done[column][row] = done[column];
    }
    UNROLLED for (int column = 0; column < tile + 2; column++) {
        transform_taps(half_done[column], done, tile);
        UNROLLED for (int row = 0; row < tile + 2; row++, points += point_step) {
            store(points, done[row]);
            OPAQUE(points);
        }
    }
}

INLINE void transform_plane(const vector *taps, float *points, int64_t point_step, float *norms,
                            int tile)
{
    ROLLED for (int lane = 0; lane < LANES; lane++, taps += FILTER_FLOATS) {
        if (norms)
            store(norms + lane * PANEL, length_of(taps));
        transform_filter(taps, points + lane * PANEL, point_step, tile);
    }
}

void winograd_transform_band(const struct winograd *conv, const struct layout *layout,
                             const struct band *band, const float *plain, bool backward,
                             float *filters, float *norms)
{
    for (int64_t done = 0; done < band->channels; done += LANES)
        for (int64_t column = 0; column < band->panels * COLUMNS; column++) {
            const int64_t channel = band->first_channel + done, panel = column / COLUMNS;
            const int64_t lane = column % COLUMNS * LANES;
            const int64_t point = (panel * band->channels + done) * PANEL + lane;
            const int64_t norm =
                ((band->first_panel + panel) * layout->depth + channel) * PANEL + lane;
            vector taps[LANES * FILTER_FLOATS];
            gather_plane(conv, plain, backward, channel, band->first_panel * PANEL + column * LANES,
                         taps);
            WITH_TILE(conv->tile, transform_plane, taps, filters + band->filter_offset + point,
                      band->filter_point_step, norms ? norms + norm : 0)
        }
}

void winograd_transform_filters(const struct winograd *conv, const float *plain, bool backward,
                                float *filters)
{
    const struct layout layout = winograd_layout(conv);
    for (int64_t index = 0; index * layout.band_panels < layout.panels; index++) {
        const struct band band = winograd_band(&layout, index);
        winograd_transform_band(conv, &layout, &band, plain, backward, filters, 0);
    }
}
