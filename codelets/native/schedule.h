/* The tables that steer a cache-blocked convolution; direct/schedule.py makes and explains them.
 * Offsets count floats and stay inside their arrays: the kernel checks nothing. */
#pragma once
#include <stdint.h>

/* What stays in cache together: some tiles, times some panels, over one slab of the sum. */
struct block {
    int64_t first_tile, end_tile, first_panel, end_panel, first_span;
    int64_t ahead; /* from this block's vectors to the next block's */
};

/* As many channels as a register tile is wide. */
struct panel {
    int64_t vectors, target;
};

struct row {
    int64_t scalars, target;
    int64_t ahead[2]; /* scalars that the next tile will need */
};

/* Rows that sum over the same runs. */
struct tile {
    int64_t kind, height;
    struct row row[];
};

/* Terms of the sum that lie evenly spaced in both operands and touch no padding. */
struct run {
    int64_t scalars, vectors, length;
};

struct convolution {
    const float *scalars, *vectors;
    float *target;
    const struct block *blocks, *end_block;
    const struct panel *panels;
    const int64_t *tiles;
    const int64_t *spans; /* a tile's runs start at spans[block.first_span + tile.kind] */
    const struct run *runs;
    int64_t scalar_step;
};
