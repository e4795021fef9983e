/* A tile of vector registers. Its form is constant in each kernel, so every loop here unrolls. */
#pragma once
#include <stdbool.h>

#include "schedule.h"
#include "vector.h"

enum { MAX_ROWS = 8, MAX_COLUMNS = 4 };

struct form {
    int rows, columns;
    bool dot;     /* for few channels: a column is one channel, and lanes run along the sum */
    bool strided; /* the step between scalars is known only at run time */
};

/* A place along the sum: an index into every row's scalars, and the vectors that go with it. */
struct cursor {
    int64_t scalars;
    const float *vectors;
};

INLINE struct cursor opaque(struct cursor at)
{
    OPAQUE(at.scalars);
    OPAQUE(at.vectors);
    return at;
}

INLINE void locate_rows(const float *rows[], const float *scalars, const struct tile *tile,
                        struct form form)
{
    UNROLLED for (int row = 0; row < form.rows; row++) {
        rows[row] = scalars + tile->row[row].scalars;
        OPAQUE(rows[row]);
    }
}

INLINE void clear_sums(vector sums[][MAX_COLUMNS], struct form form)
{
    UNROLLED for (int row = 0; row < form.rows; row++)
        UNROLLED for (int column = 0; column < form.columns; column++)
            sums[row][column] = (vector){0};
}

/* The rows take turns at fetching the next tile's scalars, which spreads the memory traffic. A turn
 * lasts for a panel. But the widest vectors leave few panels, and would flush results that were
 * fetched early from L1; they also leave slots to spare. So there a turn lasts for four steps. */
INLINE bool has_quick_turns(struct form form) { return LANES == 16 && !form.strided; }

/* Returns the row whose turn is next. */
INLINE const struct row *take_turn(const float *ahead[2], const float *scalars,
                                   const struct tile *tile, const struct row *row, struct form form)
{
    ahead[0] = scalars + row->ahead[0];
    ahead[1] = scalars + row->ahead[1];
    return row + 1 < tile->row + form.rows ? row + 1 : tile->row;
}

INLINE void prefetch_results(const float *row, struct form form)
{
    const int floats = form.dot ? form.columns : form.columns * LANES;
    UNROLLED for (int line = 0; line < floats; line += LINE_FLOATS)
        __builtin_prefetch(row + line, 1);
}

/* Of vectors, in four steps. wu fetches more at a time, as its blocks may have only a few tiles. */
INLINE int fetched_floats(struct form form)
{
    return form.strided && form.columns * LANES > LINE_FLOATS ? form.columns * LANES : LINE_FLOATS;
}

INLINE void prefetch_operands(const float *rows[2], int64_t vectors_ahead, struct cursor at,
                              struct form form)
{
    const int floats = fetched_floats(form);
    __builtin_prefetch(rows[0] + at.scalars);
    __builtin_prefetch(rows[1] + at.scalars);
    UNROLLED for (int line = 0; line < floats; line += LINE_FLOATS)
        __builtin_prefetch(at.vectors + vectors_ahead + line);
}

/* One step along the sum, for the whole tile. Returns the place of the next. */
INLINE struct cursor multiply_add(vector sums[][MAX_COLUMNS], const float *rows[],
                                  struct cursor at, int64_t step, struct form form)
{
    vector factors[MAX_COLUMNS];
    UNROLLED for (int column = 0; column < form.columns; column++)
        factors[column] = ((const vector *)at.vectors)[column];
    UNROLLED for (int row = 0; row < form.rows; row++) {
        vector scalars = rows[row][at.scalars] - (vector){0};
        if (form.dot)
            scalars = *(const vector *)&rows[row][at.scalars];
        UNROLLED for (int column = 0; column < form.columns; column++)
            sums[row][column] = fused(sums[row][column], scalars, factors[column]);
    }
    at.scalars += step;
    at.vectors += form.columns * LANES;
    if (form.strided)
        OPAQUE(at.scalars);
    return at;
}

/* Spare rows repeat the tile's last one. All loads come before any store, so that is harmless. */
INLINE void store_sums(vector sums[][MAX_COLUMNS], float *target, const struct tile *tile,
                       bool add, struct form form)
{
    if (add)
        UNROLLED for (int row = 0; row < form.rows; row++)
            UNROLLED for (int column = 0; column < form.columns; column++) {
                const float *before = target + tile->row[row].target;
                sums[row][column] += form.dot ? (vector){before[column]}
                                              : ((const vector *)before)[column];
            }
    UNROLLED for (int row = 0; row < form.rows; row++) {
        float *result = target + tile->row[row].target;
        UNROLLED for (int column = 0; column < form.columns; column++)
            if (form.dot)
                result[column] = sum_of_lanes(sums[row][column]);
            else
                ((vector *)result)[column] = sums[row][column];
    }
}
