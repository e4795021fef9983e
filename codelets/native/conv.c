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
                         const struct tile *tile, struct lookahead coming, struct form form)
{
    const int64_t step = form.strided ? conv->scalar_step : form.dot ? LANES : 1;
    const int64_t *span = conv->spans + block->first_span + tile->kind;
    const struct run *first_run = conv->runs + span[0], *end_run = conv->runs + span[1];
    const struct row *pair = tile->row;
    const float *rows[MAX_ROWS];
    locate_rows(rows, conv->scalars, tile, form);

    for (int64_t panel = block->first_panel; panel < block->end_panel; panel++) {
        const float *vectors = conv->vectors + conv->panels[panel].vectors;
        float *target = conv->target + conv->panels[panel].target;
        /* Each panel fetches two rows for the next tile, which spreads the memory traffic. */
        const float *ahead[] = {conv->scalars + pair[0].ahead, conv->scalars + pair[1].ahead};
        pair += pair + 3 < tile->row + form.rows ? 2 : 0;
        prefetch_results(target, coming.tile, form);
        vector sums[MAX_ROWS][MAX_COLUMNS];
        clear_sums(sums, form);

        for (const struct run *run = first_run; run < end_run; run++) {
            struct cursor at = {run->scalars, vectors + run->vectors};
            const int64_t end = at.scalars + run->length * step;
            while (at.scalars < end - 3 * step) {
                prefetch_operands(ahead, coming.vectors, at, form);
                at = multiply_add(sums, rows, at, step, form);
                at = multiply_add(sums, rows, at, step, form);
                at = multiply_add(sums, rows, at, step, form);
                at = multiply_add(sums, rows, at, step, form);
                at = opaque(at);
            }
            while (at.scalars < end)
                at = opaque(multiply_add(sums, rows, at, step, form));
        }
        store_sums(sums, target, tile, block->first_span > 0, form);
    }
}

INLINE const struct tile *tile_at(const struct convolution *conv, int64_t index, struct form form)
{
    return (const void *)(conv->tiles + index * (2 + 3 * form.rows));
}

INLINE void convolve(const struct convolution *conv, struct form form)
{
    struct form short_form = form;
    short_form.rows = (2 * form.rows + 2) / 3;

    for (const struct block *block = conv->blocks; block < conv->end_block; block++)
        for (int64_t index = block->first_tile; index < block->end_tile; index++) {
            const struct tile *tile = tile_at(conv, index, form);
            const int64_t later = block->end_tile - 1 - index;
            /* The last four tiles each fetch every fourth step of the next block's vectors. */
            const struct lookahead coming = {
                .tile = tile_at(conv, index + (later > 0), form),
                .vectors = later < 4 ? block->ahead + later * form.columns * LANES : 0,
            };
            if (__builtin_expect(tile->height > short_form.rows, true))
                compute_tile(conv, block, tile, coming, form);
            else
                compute_tile(conv, block, tile, coming, short_form);
        }
}

#include "instances.h"
