/* Folds walks into the tree of frames, which stays bounded. */
#include "unwinder.h"

/* What a new stack keeps once the tree is full. */
enum { NEAREST_FRAMES = 3 };

static int32_t find_on_path(const FrameTree *tree, int32_t from, uint32_t file, uint64_t offset) {
    while (from >= 0 && (tree->frames[from].file != file || tree->frames[from].offset != offset))
        from = tree->frames[from].caller;
    return from;
}

/* Recursion comes back to an earlier frame, if no call on the way is lost by that. Else negative. */
static int32_t earlier_frame(const FrameTree *tree, int32_t caller, const Site *site) {
    int32_t earlier = find_on_path(tree, caller, site->file, site->offset);
    for (int32_t at = caller; earlier >= 0 && at != earlier; at = tree->frames[at].caller)
        if (find_on_path(tree, earlier, tree->frames[at].file, tree->frames[at].offset) < 0)
            return -1;
    return earlier;
}

static int32_t add_callee(FrameTree *tree, int32_t caller, const Site *site) {
    int32_t frame = earlier_frame(tree, caller, site);
    if (frame < 0) {
        if (!reserve(&tree->frames, &tree->capacity, tree->count + 1, sizeof(Frame))) return -1;
        bool helps = site->flags & HELPS_TO_WAIT && caller >= 0 && tree->frames[caller].waits;
        frame = tree->count++;
        tree->frames[frame] = (Frame){site->file, caller, site->offset, site->flags & SPINS || helps, NO_PYTHON};
    }
    return table_add(&tree->edges, site->offset, pair_of(site->file, caller), frame) ? frame : -1;
}

static int32_t fold(FrameTree *tree, const Site *walk, size_t depth, int32_t root, bool must_fit) {
    int32_t frame = root;
    for (size_t left = depth; left; left--) {
        const Site *site = &walk[left - 1];
        int32_t callee = table_get(&tree->edges, site->offset, pair_of(site->file, frame));
        if (callee < 0 && must_fit && tree->edges.count >= tree->most_edges)
            return fold(tree, walk, Py_MIN(depth, NEAREST_FRAMES), UNFOLLOWED, false);
        if (callee < 0 && (callee = add_callee(tree, frame, site)) < 0) return -1;
        frame = callee;
    }
    return frame;
}

int32_t fold_walk(FrameTree *tree, const Site *walk, size_t depth, int32_t root) {
    return fold(tree, walk, depth, root, root != NO_STACK);
}

int32_t frame_with_python(FrameTree *tree, int32_t frame, int32_t stack) {
    if (frame < 0 || (size_t)frame >= tree->count) return PyErr_BadArgument(), -1;
    int32_t copy = stack == NO_PYTHON ? frame : table_get(&tree->python_copies, frame, stack);
    if (copy >= 0) return copy;
    if (!reserve(&tree->frames, &tree->capacity, tree->count + 1, sizeof(Frame))) return -1;
    tree->frames[copy = tree->count++] = tree->frames[frame];
    tree->frames[copy].python = stack;
    return table_add(&tree->python_copies, frame, stack, copy) ? copy : -1;
}
