/* Reads one thread's frames, and reports those that differ from its last snapshot. */
#include "watcher.h"

enum { TRIES = 3, MOST_RECORD_BYTES = 16 << 20, SNAPSHOTS_BETWEEN_FULL_CHECKS = 64 };
/* From this value of `owner` on, a frame only marks where C code called the interpreter. */
enum { FIRST_SHIM_OWNER = 3, POINTER_TAG_BITS = 3, INSTRUCTION_BYTES = 2 };

/* A stack mostly lies where it lay before, so one call fetches it, and nearly at one instant. */
typedef struct {
    pid_t tid;
    char (*bytes)[BLOCK_BYTES];
    uint64_t blocks[MOST_BLOCKS], used[MOST_BLOCKS], used_mask;
    size_t count, used_count, latest;
    bool has_failed;
} View;

static void fetch_blocks(View *view, const Thread *thread) {
    struct iovec there[MOST_BLOCKS], here = {view->bytes, thread->block_count * BLOCK_BYTES};
    for (size_t index = 0; index < thread->block_count; index++) {
        view->blocks[index] = thread->blocks[index];
        there[index] = (struct iovec){(void *)thread->blocks[index], BLOCK_BYTES};
    }
    ssize_t size = here.iov_len ? process_vm_readv(view->tid, &here, 1, there, thread->block_count, 0) : 0;
    view->count = size > 0 ? size / BLOCK_BYTES : 0;
}

/* Of a little-endian field that is aligned to its size. */
static uint64_t load(View *view, uint64_t address, size_t size) {
    uint64_t value = 0, block = address - address % BLOCK_BYTES;
    if ((view->has_failed |= address % size != 0)) return 0;
    size_t index = view->latest;
    if (index >= view->count || view->blocks[index] != block)
        for (index = 0; index < view->count && view->blocks[index] != block;) index++;
    if (index == MOST_BLOCKS) {
        view->has_failed = !read_remote(view->tid, address, &value, size);
        return value;
    }
    if (index == view->count) {
        if ((view->has_failed = !read_remote(view->tid, block, view->bytes[index], BLOCK_BYTES))) return 0;
        view->blocks[view->count++] = block;
    }
    if (!(view->used_mask >> index & 1)) view->used[view->used_count++] = block;
    view->used_mask |= UINT64_C(1) << (view->latest = index);
    memcpy(&value, view->bytes[index] + address % BLOCK_BYTES, size);
    return value;
}

/* The frames end at the end of `scratch->frames`. Returns their number, or -1. */
static int read_frames(Process *process, Thread *thread) {
    const Layout *layout = &process->layout;
    View view = {.tid = thread->tid, .bytes = process->scratch->blocks};
    fetch_blocks(&view, thread);
    uint64_t frame = load(&view, thread->state + layout->thread_frame, 8);
    if (layout->cframe_frame != ABSENT) frame = load(&view, frame + layout->cframe_frame, 8);
    /* Another thread's state may have taken this one's address. */
    if (load(&view, thread->state + layout->thread_id, 8) != (uint64_t)thread->own_tid)
        process->has_stale_thread |= !view.has_failed, view.has_failed = true;
    RawFrame *end = process->scratch->frames + DEEPEST_STACK, *outermost = end;
    for (int left = 2 * DEEPEST_STACK; frame && !view.has_failed && end - outermost < DEEPEST_STACK; left--) {
        view.has_failed = !left;
        if (load(&view, frame + layout->frame_owner, 1) < FIRST_SHIM_OWNER)
            *--outermost = (RawFrame){
                frame,
                load(&view, frame + layout->frame_code, 8) & ~(uint64_t)POINTER_TAG_BITS,
                load(&view, frame + layout->frame_instruction, 8),
                layout->frame_copy == ABSENT ? 0 : load(&view, frame + layout->frame_copy, 4),
                layout->frame_is_entry != ABSENT && load(&view, frame + layout->frame_is_entry, 1),
            };
        else if (outermost < end)
            outermost->is_entry = true;
        frame = load(&view, frame + layout->frame_caller, 8);
    }
    memcpy(thread->blocks, view.used, sizeof view.used);
    thread->block_count = view.used_count;
    /* A frame that C code did not call has a caller, unless the chain was torn. */
    bool is_torn = !frame && outermost < end && !outermost->is_entry;
    return view.has_failed || is_torn ? -1 : end - outermost;
}

static bool find_step(Process *process, pid_t tid, const RawFrame *frame, Step *step) {
    const Code *code = code_at(process, tid, frame->code);
    uint64_t start = frame->code + process->layout.code_instructions;
    /* Without the GIL each thread runs its own copy of the instructions. */
    if (!code || (frame->copy && !(read_remote(tid, frame->code + process->layout.code_copies, &start, 8) &&
                                   read_remote(tid, start + 8 + 8 * (uint64_t)frame->copy, &start, 8))))
        return false;
    /* Before 3.13, a frame that has not begun points just before its code. */
    uint64_t number = frame->instruction == start - INSTRUCTION_BYTES ? 0 : (frame->instruction - start) / INSTRUCTION_BYTES;
    *step = (Step){code->number, 2 * number + frame->is_entry};
    return number < code->instruction_count;
}

char *room_for_record(Process *process, size_t size) {
    size_t needed = process->record_bytes + size;
    if (needed > process->record_capacity) {
        char *larger = needed <= MOST_RECORD_BYTES ? realloc(process->records, 2 * needed) : NULL;
        if (!larger) return NULL;
        process->records = larger, process->record_capacity = 2 * needed;
    }
    return process->records + process->record_bytes;
}

static int read_steps(Process *process, Thread *thread, Step *steps) {
    int depth = read_frames(process, thread), index = 0;
    if (depth < 0) return -1;
    const RawFrame *frames = process->scratch->frames + DEEPEST_STACK - depth;
    process->walks++;
    if (++thread->snapshots % SNAPSHOTS_BETWEEN_FULL_CHECKS)
        for (; index < Py_MIN(depth, (int)thread->depth) && !memcmp(&frames[index], &thread->frames[index], sizeof *frames); index++)
            steps[index] = thread->steps[index];
    for (; index < depth; index++)
        if (!find_step(process, thread->tid, &frames[index], &steps[index])) return -1;
    return depth;
}

bool take_snapshot(Process *process, Thread *thread, int64_t time_ns, uint32_t span_ns, uint32_t flags) {
    Step steps[DEEPEST_STACK];
    int depth = -1;
    /* A thread that stands still would show the same again. */
    for (int left = flags & IS_AT_SAMPLE ? 1 : TRIES; left && depth < 0; left--) depth = read_steps(process, thread, steps);
    if (depth < 0) return false;
    size_t kept = 0;
    while (kept < Py_MIN((size_t)depth, thread->depth) && !memcmp(&steps[kept], &thread->steps[kept], sizeof(Step))) kept++;
    bool has_changed = kept < (size_t)depth || kept < thread->depth;
    bool is_news = has_changed || flags & IS_RUNNING || thread->is_running;
    size_t new_bytes = (depth - kept) * sizeof(Step);
    char *target = is_news ? room_for_record(process, sizeof(SnapshotRecord) + new_bytes) : NULL;
    if (!target) return false;
    if (has_changed) thread->calm_rounds = 0;
    flags |= thread->calm_rounds < CALM_ROUNDS ? IS_RESTLESS : 0;
    if (!span_ns) span_ns = Py_MIN(clock_ns(CLOCK_MONOTONIC) - time_ns, INT32_MAX);
    SnapshotRecord record = {SNAPSHOT_RECORD, thread->tid, time_ns, span_ns, flags, kept, depth - kept};
    memcpy(target, &record, sizeof record);
    memcpy(target + sizeof record, steps + kept, new_bytes);
    process->record_bytes += sizeof record + new_bytes;
    memcpy(thread->steps + kept, steps + kept, new_bytes);
    memcpy(thread->frames, process->scratch->frames + DEEPEST_STACK - depth, depth * sizeof(RawFrame));
    thread->depth = depth, thread->is_running = flags & IS_RUNNING;
    return has_changed;
}
