/* The columns stay in L2, and a tile's rows in L1 while they pass. */
#include "dots.h"

#define NARROW(X, rows) X(rows, 1) X(rows, 2) X(rows, 3)
#if LANES == 16 || defined(__aarch64__)
#define TILES(X) NARROW(X, 1) X(1, 4) X(1, 5) NARROW(X, 4) X(4, 4) X(4, 5)
enum { ROWS = 4, COLUMNS = 5 };
#else
#define TILES(X) NARROW(X, 1) NARROW(X, 3)
enum { ROWS = 3, COLUMNS = 3 };
#endif

INLINE vector load_step(const float *from, const lane_mask *tail)
{
    if (tail)
        return load_masked(from, *tail);
    return load(from);
}

INLINE void add_step(vector sums[][COLUMNS], const float *left[], const float *right[], int64_t at,
                     const lane_mask *tail, int rows, int columns)
{
    vector factors[ROWS];
    UNROLLED for (int row = 0; row < rows; row++)
        factors[row] = load_step(left[row] + at, tail);
    UNROLLED for (int column = 0; column < columns; column++) {
        const vector factor = load_step(right[column] + at, tail);
        UNROLLED for (int row = 0; row < rows; row++)
            sums[row][column] = fused(sums[row][column], factors[row], factor);
    }
}

/* Spare rows repeat the last one. */
INLINE void sum_tile(const struct dots *dots, int64_t first_row, int64_t first_column, int rows,
                     int columns)
{
    const int64_t used = least(rows, dots->row_count - first_row), length = dots->length;
    const struct dot_column *list = dots->column_list + first_column;
    const float *left[ROWS], *right[COLUMNS];
    vector sums[ROWS][COLUMNS];
    UNROLLED for (int row = 0; row < rows; row++) {
        left[row] = dots->rows + (first_row + least(row, used - 1)) * dots->row_step;
        UNROLLED for (int column = 0; column < columns; column++)
            sums[row][column] = (vector){0};
    }
    UNROLLED for (int column = 0; column < columns; column++)
        right[column] = dots->columns + list[column].start;

    /* The tiles of these rows take turns at fetching the next ones. */
    const float *ahead = address_of(left[first_column / columns % rows], rows * dots->row_step);
    int64_t at = 0;
    ROLLED for (; at + LANES <= length; at += LANES) {
        prefetch(ahead, at);
        add_step(sums, left, right, at, 0, rows, columns);
        OPAQUE(at);
    }
    if (at < length) {
        const lane_mask tail = lanes_between(0, length - at);
        add_step(sums, left, right, at, &tail, rows, columns);
    }

    float totals[ROWS][COLUMNS];
    UNROLLED for (int row = 0; row < rows; row++)
        UNROLLED for (int column = 0; column < columns; column++)
            totals[row][column] = sum_of_lanes(sums[row][column]);
    ROLLED for (int row = 0; row < used; row++) {
        float *results = dots->results + (first_row + row) * dots->result_step;
        UNROLLED for (int column = 0; column < columns; column++) {
            float *result = results + list[column].result;
            *result = totals[row][column] + (dots->add ? *result : 0);
        }
    }
}

typedef void dot_kernel(const struct dots *, int64_t first_row, int64_t first_column);

#define KERNEL(rows, columns)                                                                    \
    static dot_kernel tile_##rows##x##columns __asm__("nchw_multiply_dots." #rows "x" #columns); \
    static void tile_##rows##x##columns(const struct dots *dots, int64_t row, int64_t column)    \
    {                                                                                            \
        sum_tile(dots, row, column, rows, columns);                                              \
    }
TILES(KERNEL)

#define ENTRY(rows, columns) [rows > 1][columns] = tile_##rows##x##columns,
static dot_kernel *const kernels[2][COLUMNS + 1] = {TILES(ENTRY)};

bool nchw_dots(const struct dots *dots)
{
    const int64_t tiles = ceil_div(dots->column_count, COLUMNS);
    const int64_t width = dots->column_count / tiles, wide_tiles = dots->column_count % tiles;
    bool suspect = false;

    for (int64_t row = 0; row < dots->row_count; row += ROWS)
        for (int64_t tile = 0; tile < tiles; tile++)
            kernels[dots->row_count - row > 1][width + (tile < wide_tiles)](
                dots, row, tile * width + least(tile, wide_tiles));
    const float *first_column = dots->results + dots->column_list->result;
    for (int64_t row = 0; row < dots->row_count; row++)
        suspect |= !__builtin_isfinite(first_column[row * dots->result_step]);
    return suspect;
}
