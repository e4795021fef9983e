/* The vectors stay in L2, and a tile's scalars in L1 while the columns pass. */
#include "product.h"

/* The largest tile is the first of direct/tiles.py. The smaller ones take what is left over. */
#define NARROW(X, rows) X(rows, 1) X(rows, 2)
#define WIDE(X, rows) NARROW(X, rows) X(rows, 3) X(rows, 4)
#define LOW(widths, X) widths(X, 1) widths(X, 2) widths(X, 3) widths(X, 4)
#define TALL(widths, X) LOW(widths, X) widths(X, 5) widths(X, 6)
#if LANES == 16 || defined(__aarch64__)
#define TILES(X) TALL(WIDE, X)
enum { ROWS = 6, COLUMNS = 4 };
#elif LANES == 8
#define TILES(X) TALL(NARROW, X)
enum { ROWS = 6, COLUMNS = 2 };
#else
#define TILES(X) LOW(NARROW, X)
enum { ROWS = 4, COLUMNS = 2 };
#endif
enum { TERMS_PER_PREFETCH = 8 };

/* The rows that a register tile covers, over all columns. */
struct strip {
    const float *scalars[ROWS];
    int64_t ahead; /* from these scalars to the next strip's */
    float *results;
};

INLINE void add_term(vector sums[][COLUMNS], const float *scalars[], const float *vectors,
                     const struct term *term, int rows, int columns)
{
    const int64_t at = term->scalars;
    vector factors[COLUMNS];
    UNROLLED for (int column = 0; column < columns; column++)
        factors[column] = load(vectors + term->vectors + column * LANES);
    UNROLLED for (int row = 0; row < rows; row++) {
        const vector scalar = scalars[row][at] - (vector){0};
        UNROLLED for (int column = 0; column < columns; column++)
            sums[row][column] = fused(sums[row][column], scalar, factors[column]);
    }
}

INLINE void store_sums(vector sums[][COLUMNS], float *results, int64_t step, int64_t left,
                       bool add, int rows, int columns)
{
    UNROLLED for (int row = 0; row < rows; row++, results += step)
        UNROLLED for (int column = 0; column < columns; column++)
            store_first(results + column * LANES, sums[row][column],
                        column < columns - 1 ? LANES : left - column * LANES, add);
}

INLINE void multiply_tiles(const struct product *product, const struct strip *strip, int64_t first,
                           int64_t end, int rows, int columns)
{
    const struct term *const end_term = product->end_term;
    const int64_t step = product->result_step;
    const float *scalars[ROWS];
    UNROLLED for (int row = 0; row < rows; row++)
        scalars[row] = strip->scalars[row];

    for (; first < end; first += columns * LANES) {
        const float *vectors = product->vectors + first;
        float *results = strip->results + first;
        vector sums[ROWS][COLUMNS];
        UNROLLED for (int row = 0; row < rows; row++)
            UNROLLED for (int column = 0; column < columns; column++)
                sums[row][column] = (vector){0};

        const struct term *term = product->terms;
        for (int64_t fetched = 0; end_term - term >= TERMS_PER_PREFETCH;) {
            UNROLLED for (int row = 0; row < rows; row++)
                prefetch(scalars[row], term->scalars + strip->ahead);
            if (fetched < rows * step) {
                UNROLLED for (int at = 0; at <= columns * LANES; at += LINE_FLOATS)
                    prefetch(results, fetched + at);
                fetched += step;
            }
            const struct term *stop = term + TERMS_PER_PREFETCH;
            ROLLED for (; term < stop; term += 2) {
                add_term(sums, scalars, vectors, term, rows, columns);
                add_term(sums, scalars, vectors, term + 1, rows, columns);
            }
        }
        ROLLED for (; term < end_term; term++)
            add_term(sums, scalars, vectors, term, rows, columns);

        if (product->add)
            store_sums(sums, results, step, product->columns - first, true, rows, columns);
        else
            store_sums(sums, results, step, product->columns - first, false, rows, columns);
    }
}

typedef void tile_kernel(const struct product *, const struct strip *, int64_t first, int64_t end);

/* A profile leaves the tile out of a symbol (objfile/names.py), so these share one row. */
#define KERNEL(rows, columns)                                                                  \
    static tile_kernel tiles_##rows##x##columns __asm__("nchw_multiply." #rows "x" #columns);  \
    static void tiles_##rows##x##columns(const struct product *product,                        \
                                         const struct strip *strip, int64_t first, int64_t end) \
    {                                                                                          \
        multiply_tiles(product, strip, first, end, rows, columns);                             \
    }
TILES(KERNEL)

#define ENTRY(rows, columns) [rows][columns] = tiles_##rows##x##columns,
static tile_kernel *const kernels[ROWS + 1][COLUMNS + 1] = {TILES(ENTRY)};

void nchw_multiply_strips(const struct product *product)
{
    /* Tiles of nearly equal width, since a narrow one waits for its own sums. */
    const int64_t vectors = ceil_div(product->columns, LANES), tiles = ceil_div(vectors, COLUMNS);
    const int64_t width = vectors / tiles, wide_end = vectors % tiles * (width + 1) * LANES;
    int64_t group = 0, member = 0;

    for (int64_t first = 0; first < product->rows; first += ROWS) {
        const int64_t rows = least(ROWS, product->rows - first);
        struct strip strip = {.results = product->results + first * product->result_step};
        const int64_t start = group + member;
        for (int row = 0; row < rows; row++) {
            strip.scalars[row] = product->scalars + group + member;
            if (++member == product->group_rows)
                member = 0, group += product->group_step;
        }
        strip.ahead = group + member - start;
        if (wide_end)
            kernels[rows][width + 1](product, &strip, 0, wide_end);
        kernels[rows][width](product, &strip, wide_end, product->columns);
    }
}
