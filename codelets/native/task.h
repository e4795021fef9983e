/* The work of a whole call on NCHW arrays, in items that any thread of a crew may take.
 * Items write apart and sum in a fixed order, so it does not matter to the result who takes which.
 * Sizes and offsets count floats, and nothing here checks them. */
#pragma once
#include <stdbool.h>
#include <string.h>

#include "shape.h"
#include "vector.h"

struct arrays {
    const float *first, *second;
    float *result;
    float *shared;  /* among the threads; each task says what it holds */
    float *scratch; /* the thread's own, on a cache line, with anything in it */
    int64_t previous; /* the item that left it so, or -1 if it is this thread's first */
};

/* Images, rows and columns of pixels, cut into regions of at most a step along each. */
struct grid {
    int64_t images, rows, columns, image_step, row_step, column_step;
};

/* TaskPlan in calls/plans.py makes it. Each task says how these numbers divide its work. */
struct plan {
    struct conv_shape shape;
    struct grid grid;
    int64_t parts, in_block, out_block;
    int64_t variant; /* each task says what it means */
    int64_t tile;    /* Winograd's m */
};

/* Returns whether the caller should look for values that are not finite. */
typedef bool task(const struct plan *, const struct arrays *, int64_t item);

#define TASK_CAPSULE "profile_codelet.task"

/* What a task needs of memory. */
struct sizes {
    int64_t scratch, shared;
};
typedef struct sizes task_sizes(const struct plan *);

/* Each extension has its own list, which ends with a null name. */
struct named_task {
    const char *name;
    task *run;
    task_sizes *sizes;
};
HIDDEN extern const struct named_task named_tasks[];

INLINE const struct named_task *find_task(const char *name)
{
    const struct named_task *entry = named_tasks;
    while (entry->name && strcmp(entry->name, name) != 0)
        entry++;
    return entry->name ? entry : NULL;
}

struct region {
    int64_t image, top, left, images, rows, columns;
};

INLINE int64_t region_count(const struct grid *grid)
{
    return ceil_div(grid->images, grid->image_step) * ceil_div(grid->rows, grid->row_step) *
           ceil_div(grid->columns, grid->column_step);
}

/* The first region is the largest. */
INLINE struct region region_of(const struct grid *grid, int64_t index)
{
    const int64_t across = ceil_div(grid->columns, grid->column_step);
    const int64_t down = ceil_div(grid->rows, grid->row_step);
    const int64_t image = index / across / down * grid->image_step;
    const int64_t top = index / across % down * grid->row_step;
    const int64_t left = index % across * grid->column_step;
    return (struct region){image, top, left, least(grid->image_step, grid->images - image),
                           least(grid->row_step, grid->rows - top),
                           least(grid->column_step, grid->columns - left)};
}

struct range {
    int64_t first, count;
};

/* Takes a block of `total` channels off an item's number, and leaves the rest of the number. */
INLINE struct range take_block(int64_t *item, int64_t total, int64_t block)
{
    const int64_t blocks = ceil_div(total, block), first = *item % blocks * block;
    *item /= blocks;
    return (struct range){first, least(block, total - first)};
}

/* Whether the thread's previous item differed only in its block, of those that come first. */
INLINE bool follows_sibling(const struct arrays *arrays, int64_t item, int64_t total, int64_t block)
{
    const int64_t blocks = ceil_div(total, block);
    return arrays->previous >= 0 && arrays->previous / blocks == item / blocks;
}

/* An item of the weights pass. Each part of the regions has a sum of its own, as large as the
 * result: the first is the result, and the others lie at the start of `shared`. */
struct weights_item {
    struct range in, out;
    int64_t part, first_region, end_region;
    float *sums; /* at the first of its channels */
};

INLINE int64_t taps_of(const struct conv_shape *shape)
{
    return shape->filter_height * shape->filter_width;
}

INLINE int64_t filter_floats(const struct conv_shape *shape)
{
    return shape->out_channels * shape->in_channels * taps_of(shape);
}

INLINE int64_t parts_floats(const struct plan *plan)
{
    return (plan->parts - 1) * filter_floats(&plan->shape);
}

INLINE struct weights_item weights_item_of(const struct plan *plan, const struct arrays *arrays,
                                           int64_t item)
{
    const struct range out = take_block(&item, plan->shape.out_channels, plan->out_block);
    const struct range in = take_block(&item, plan->shape.in_channels, plan->in_block);
    const int64_t regions = region_count(&plan->grid);
    float *sums = item ? arrays->shared + (item - 1) * filter_floats(&plan->shape) : arrays->result;
    sums += (out.first * plan->shape.in_channels + in.first) * taps_of(&plan->shape);
    return (struct weights_item){in, out, item, item * regions / plan->parts,
                                 (item + 1) * regions / plan->parts, sums};
}
