/* The product for sums that lie contiguous in both operands. Its lanes run along the sum, so it
 * needs no transposing, and wastes none where a side has few rows:
 *
 *     results[row][column.result] = Σ rows[row][i] × columns[column.start + i] */
#pragma once
#include "../lanes.h"

struct dot_column {
    int64_t start, result;
};

struct dots {
    const float *rows;
    int64_t row_count, row_step;
    const float *columns;
    const struct dot_column *column_list;
    int64_t column_count, length;
    float *results;
    int64_t result_step;
    bool add;
};

/* Returns true if a row may not be finite, which would turn the padding's zeros into NaNs. */
HIDDEN bool nchw_dots(const struct dots *);
