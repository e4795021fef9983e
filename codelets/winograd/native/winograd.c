/* The outer loops. A block's patches and sums stay in cache, and the filters stream past them. */
#include "stages.h"

struct layout winograd_layout(const struct winograd *conv)
{
    struct layout layout = {
        .out_height = conv->height + 2 * conv->pad - (TAPS - 1),
        .out_width = conv->width + 2 * conv->pad - (TAPS - 1),
        .points = (conv->tile + 2) * (conv->tile + 2),
        .in_planes = ceil_div(conv->in_channels, LANES),
        .out_planes = ceil_div(conv->out_channels, LANES),
        .panels = ceil_div(conv->out_channels, PANEL),
        .band_panels = ceil_div(least(conv->band_channels, conv->out_channels), PANEL),
        .block_rows = ceil_div(conv->block_tiles, ROWS) * ROWS,
    };
    layout.tiles_down = ceil_div(layout.out_height, conv->tile);
    layout.tiles_across = ceil_div(layout.out_width, conv->tile);
    layout.depth = layout.in_planes * LANES;
    layout.patch_point_step = skewed(layout.block_rows * layout.depth);
    layout.sum_tile_step = skewed(layout.points * PANEL);
    layout.sum_panel_step = layout.block_rows * layout.sum_tile_step;
    layout.plane_point_step = skewed(conv->block_tiles * LANES);
    layout.gradient_point_step = skewed(conv->block_tiles * PANEL);
    return layout;
}

struct band winograd_band(const struct layout *layout, int64_t index)
{
    const int64_t first_panel = index * layout->band_panels;
    const int64_t panels = least(layout->band_panels, layout->panels - first_panel);
    const int64_t full_point_step = skewed(layout->band_panels * layout->depth * PANEL);
    return (struct band){first_panel, panels, index * layout->points * full_point_step,
                         skewed(panels * layout->depth * PANEL), 0, layout->depth};
}

int64_t winograd_filter_floats(const struct winograd *conv)
{
    const struct layout layout = winograd_layout(conv);
    const struct band last = winograd_band(&layout, (layout.panels - 1) / layout.band_panels);
    return last.filter_offset + layout.points * last.filter_point_step;
}

int64_t winograd_scratch_floats(const struct winograd *conv)
{
    const struct layout layout = winograd_layout(conv);
    return layout.points * layout.patch_point_step + layout.band_panels * layout.sum_panel_step;
}

/* Shortens as many groups as it can, so that few rows of a register tile are idle. */
struct block winograd_block(int64_t first_tile, int64_t tiles)
{
    const int64_t groups = ceil_div(tiles, ROWS);
    const int64_t short_groups = least(groups, (groups * ROWS - tiles) / (ROWS - SHORT_ROWS));
    return (struct block){first_tile, tiles, (groups - short_groups) * ROWS};
}

void winograd_conv(const struct winograd *conv, const struct share *share, const float *source,
                   const float *filters, float *target, float *scratch)
{
    const struct layout layout = winograd_layout(conv);
    float *patches = scratch, *sums = scratch + layout.points * layout.patch_point_step;

    for (int64_t first = share->first; first < share->end; first += conv->block_tiles) {
        const int64_t tiles = least(conv->block_tiles, share->end - first);
        const struct block block = winograd_block(first, tiles);
        winograd_transform_input(conv, &layout, &block, 0, layout.in_planes, source, patches);
        for (int64_t index = share->first_band; index < share->end_band; index++) {
            const struct band band = winograd_band(&layout, index);
            winograd_multiply(&layout, &block, &band, patches, filters, sums);
            winograd_transform_output(conv, &layout, &block, &band, sums, target);
        }
    }
}
