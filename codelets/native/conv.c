/* The cache-blocked direct convolution, for vectors of LANES floats.
 *
 * All three passes are sums of (scalar × vector of channels), held in a tile of registers:
 *
 *         a row of the tile   its vectors   summed over
 *   fp    output pixel        filter, K     input channels and taps
 *   bp    input pixel         filter, C     output channels and taps
 *   wu    channel and tap     gradient, K   pixels
 *
 * A block's vectors stay in L2 while tiles pass by; a tile's scalars stay in L1 while panels do.
 */
#include "conv.h"
#include "registers.h"

INLINE void compute_tile(const struct convolution *conv, const struct block *block,
                         const struct tile *tile, int64_t vectors_ahead, struct form form)
{
    const int64_t step = form.strided ? conv->scalar_step : form.dot ? LANES : 1;
    const int64_t *span = conv->spans + block->first_span + tile->kind;
    const struct run *first_run = conv->runs + span[0], *end_run = conv->runs + span[1];
    const bool add = block->first_span > 0;
    if (add && first_run == end_run)
        return;
    const struct row *turn = tile->row;
    const float *rows[MAX_ROWS];
    locate_rows(rows, conv->scalars, tile, form);

    for (int64_t panel = block->first_panel; panel < block->end_panel; panel++) {
        const float *vectors = conv->vectors + conv->panels[panel].vectors;
        float *target = conv->target + conv->panels[panel].target;
        const float *ahead[2];
        turn = take_turn(ahead, conv->scalars, tile, turn, form);
        UNROLLED for (int row = 0; row < form.rows * !has_quick_turns(form); row++)
            prefetch_results(target + tile->row[row].target, form);
        vector sums[MAX_ROWS][MAX_COLUMNS];
        clear_sums(sums, form);

        for (const struct run *run = first_run; run < end_run; run++) {
            struct cursor at = {run->scalars, vectors + run->vectors};
            const int64_t end = at.scalars + run->length * step;
            while (at.scalars < end - 3 * step) {
                prefetch_operands(ahead, vectors_ahead, at, form);
                if (has_quick_turns(form)) {
                    prefetch_results(target + turn->target, form);
                    turn = take_turn(ahead, conv->scalars, tile, turn, form);
                }
                at = multiply_add(sums, rows, at, step, form);
                at = multiply_add(sums, rows, at, step, form);
                at = multiply_add(sums, rows, at, step, form);
                at = multiply_add(sums, rows, at, step, form);
                at = opaque(at);
            }
            while (at.scalars < end)
                at = opaque(multiply_add(sums, rows, at, step, form));
        }
        store_sums(sums, target, tile, add, form);
    }
}

INLINE void convolve(const struct convolution *conv, struct form form)
{
    const int64_t tile_step = (sizeof(struct tile) + form.rows * sizeof(struct row)) / 8;
    const int fetched = fetched_floats(form), fetching_tiles = 4 * form.columns * LANES / fetched;
    struct form short_form = form;
    short_form.rows = (2 * form.rows + 2) / 3;

    for (const struct block *block = conv->blocks; block < conv->end_block; block++)
        for (int64_t index = block->first_tile; index < block->end_tile; index++) {
            const struct tile *tile = (const void *)(conv->tiles + index * tile_step);
            /* The last tiles each fetch a part of every four steps of the next block's vectors. */
            const int64_t later = block->end_tile - 1 - index;
            const int64_t ahead = later < fetching_tiles ? block->ahead + later * fetched : 0;
            if (__builtin_expect(tile->height > short_form.rows, true))
                compute_tile(conv, block, tile, ahead, form);
            else
                compute_tile(conv, block, tile, ahead, short_form);
        }
}

#include "instances.h"
