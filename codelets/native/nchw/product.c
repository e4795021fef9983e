/* A few columns past the last whole vector would waste most of another: a 7×7 image has 49 pixels.
 * So they are computed apart, with the lanes along whichever side of the scalars is contiguous. */
#include "product.h"

#include "dots.h"

/* A register tile's scalars for this many terms fit in L1. A narrow tile's vectors must stay there
 * too: they straddle lines, of which the next tile reads the other part. */
enum { MOST_TERMS = LANES == 16 ? 1024 : 256 };
/* Fewer terms or rows would not repay the rearranging. */
enum { TAIL_COLUMNS = LANES > 4 ? 4 : 1, TAIL_TERMS_PER_COLUMN = 48, TAIL_ROWS = 16 };
/* The tail follows the rest after this many rows, while their scalars are in cache. */
enum { DOT_ROWS = 24, SWAPPED_ROWS = 256 };

static void with_tail_as_dots(struct product rest, int64_t tail)
{
    const int64_t terms = rest.end_term - rest.terms, rows = rest.rows;
    _Alignas(64) float columns[TAIL_COLUMNS][MOST_TERMS];
    struct dot_column list[TAIL_COLUMNS];
    for (int64_t column = 0; column < tail; column++) {
        list[column] = (struct dot_column){column * MOST_TERMS, rest.columns + column};
        for (int64_t term = 0; term < terms; term++)
            columns[column][term] = rest.vectors[rest.terms[term].vectors + rest.columns + column];
    }
    const float *scalars = rest.scalars;
    float *results = rest.results;
    for (int64_t first = 0; first < rows; first += DOT_ROWS) {
        rest.rows = least(DOT_ROWS, rows - first);
        rest.scalars = scalars + first * rest.group_step;
        rest.results = results + first * rest.result_step;
        nchw_multiply_strips(&rest);
        nchw_dots(&(struct dots){rest.scalars + rest.terms->scalars, rest.rows, rest.group_step,
                                 (float *)columns, list, tail, terms, rest.results,
                                 rest.result_step, rest.add});
    }
}

/* The scalars serve as vectors here, and can be read up to a whole one. */
static void with_tail_swapped(struct product rest, int64_t tail)
{
    const int64_t count = rest.end_term - rest.terms;
    struct term terms[MOST_TERMS];
    _Alignas(64) float sums[TAIL_COLUMNS * SWAPPED_ROWS];
    for (int64_t term = 0; term < count; term++)
        terms[term] = (struct term){rest.terms[term].vectors, rest.terms[term].scalars};
    nchw_multiply_strips(&rest);

    for (int64_t first = 0; first < rest.rows; first += SWAPPED_ROWS) {
        const int64_t rows = least(SWAPPED_ROWS, rest.rows - first);
        nchw_multiply_strips(&(struct product){
            .scalars = rest.vectors + rest.columns, .rows = tail, .group_rows = 1, .group_step = 1,
            .vectors = rest.scalars + first, .columns = rows, .terms = terms,
            .end_term = terms + count, .results = sums, .result_step = SWAPPED_ROWS});
        for (int64_t row = 0; row < rows; row++) {
            float *results = rest.results + (first + row) * rest.result_step + rest.columns;
            for (int64_t at = 0; at < tail; at++)
                results[at] = sums[at * SWAPPED_ROWS + row] + (rest.add ? results[at] : 0);
        }
    }
}

static void multiply(struct product product)
{
    const int64_t tail = product.columns % LANES, terms = product.end_term - product.terms;
    const bool pays = tail > 0 && tail <= TAIL_COLUMNS && product.columns > 2 * LANES &&
                      terms >= tail * TAIL_TERMS_PER_COLUMN && product.rows >= TAIL_ROWS;
    if (!pays || !(product.has_contiguous_terms || product.has_contiguous_rows)) {
        nchw_multiply_strips(&product);
        return;
    }
    product.columns -= tail;
    (product.has_contiguous_terms ? with_tail_as_dots : with_tail_swapped)(product, tail);
}

bool nchw_product(const struct product *product)
{
    const int64_t terms = product->end_term - product->terms, slabs = ceil_div(terms, MOST_TERMS);
    struct product slab = *product;
    for (int64_t index = 0; index < slabs; index++, slab.add = true) {
        slab.terms = product->terms + terms * index / slabs;
        slab.end_term = product->terms + terms * (index + 1) / slabs;
        multiply(slab);
    }
    /* Such a scalar spoils its whole row, so one column tells. */
    bool suspect = false;
    for (int64_t row = 0; row < product->rows; row++)
        suspect |= !__builtin_isfinite(product->results[row * product->result_step]);
    return suspect;
}

void nchw_copy_rows(const float *from, int64_t from_step, int64_t rows, int64_t floats, float *to,
                    int64_t to_step)
{
    const int64_t ahead = ceil_div(PREFETCHED_FLOATS, floats) * from_step;
    for (int64_t row = 0; row < rows; row++, to += to_step)
        for (int64_t at = 0; at < floats; at += LANES) {
            prefetch(from, row * from_step + at + ahead);
            store(to + at, load_inside(from + row * from_step, at, floats));
        }
}
