/* Takes snapshots of the Python stacks of other processes. docs/python-lines.md has the method.
 *
 * Nothing here runs with the GIL but watcher.c. What is read from a process may be half-written,
 * so it is checked, and never used as a local address. */
#pragma once
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>
#include <time.h>

#include "stop_hook.h"

enum { DEEPEST_STACK = 512, BLOCK_BYTES = 2048, MOST_BLOCKS = 48, CODE_SLOTS = 4096 };
/* A thread is calm once so many rounds have found its stack the same. */
enum { CALM_ROUNDS = 48 };
#define ABSENT UINT64_MAX

/* As in layouts.py. */
typedef struct {
    uint64_t first_interpreter, next_interpreter, first_thread;
    uint64_t next_thread, thread_id, thread_frame, cframe_frame;
    uint64_t frame_code, frame_caller, frame_instruction, frame_owner, frame_is_entry, frame_copy;
    uint64_t code_file, code_name, code_lines, code_first_line, code_instructions, code_copies;
    uint64_t object_type, text_kind_shift, ascii_start, text_start;
} Layout;

/* The records, as in snapshots.py. */
enum { SNAPSHOT_RECORD, CODE_RECORD };
enum { IS_RUNNING = 1, IS_RESTLESS = 2, IS_AT_SAMPLE = 4 };

typedef struct {
    uint32_t kind, tid;
    int64_t time_ns;
    uint32_t span_ns; /* At a sample, how long the thread stood still. Else the round's length. */
    uint32_t flags, kept_frames, new_frames;
} SnapshotRecord;

typedef struct {
    uint32_t code;
    uint32_t position; /* Twice the instruction's number, plus 1 if C code called the frame. */
} Step;

typedef struct {
    uint32_t kind, code, replaced_code;
    int32_t first_line;
    uint32_t file_width, name_width, file_bytes, name_bytes, lines_bytes;
} CodeRecord;

typedef struct {
    uint64_t address, code, instruction;
    uint32_t copy, is_entry;
} RawFrame;

typedef struct {
    uint64_t address, checksum, instruction_count, checked_in;
    struct iovec parts[3]; /* The file, the name and the line table, as far as they are summed. */
    uint32_t number;
} Code;

typedef struct {
    uint64_t state;
    pid_t tid, listed_tid, own_tid; /* Ours, that of /proc and its own differ across PID namespaces. */
    int stat_descriptor, cpu;
    bool is_running, is_listed;
    unsigned calm_rounds, snapshots;
    size_t depth, block_count;
    uint64_t blocks[MOST_BLOCKS]; /* Those that its last stack lay in. */
    RawFrame frames[DEEPEST_STACK]; /* The outermost first, as are the steps. */
    Step steps[DEEPEST_STACK];
} Thread;

typedef struct {
    Code codes[CODE_SLOTS];
    char blocks[MOST_BLOCKS][BLOCK_BYTES];
    RawFrame frames[DEEPEST_STACK];
} Scratch;

typedef struct Process {
    struct Process *next; /* The list only grows. An entry without scratch is free. */
    pthread_mutex_t lock;
    atomic_int pid;
    atomic_bool has_ended;
    int error; /* Of the last try to list its threads. */
    pid_t listed_pid; /* Where /proc lists it by another id than it knows itself by; else 0. */
    bool awaits_thread, has_stale_thread;
    long key;
    Layout layout;
    uint64_t runtime, code_type, newest_thread_field, newest_thread, walks;
    unsigned rounds_until_listing, listings_left;
    uint32_t code_count;
    Thread **threads;
    size_t thread_count;
    Scratch *scratch;
    char *records;
    size_t record_bytes, record_capacity;
} Process;

typedef struct Watcher Watcher;

typedef struct {
    Py_buffer memory;
    uint64_t seen;
} WatchedRing;

/* The perf events of one CPU, and the thread that their samples wake there. */
typedef struct {
    Watcher *watcher;
    pthread_mutex_t lock;
    int cpu, *descriptors;
    size_t descriptor_count;
    WatchedRing rings[2];
    pthread_t thread;
    bool was_started, has_thread;
    atomic_bool is_armed;
    int64_t paid_until_ns;
    pid_t tid;
} Trigger;

struct Watcher {
    PyObject_HEAD
    StopHook hook;
    int64_t period_ns, clock_offset_ns;
    _Atomic(Process *) processes;
    atomic_bool must_stop;
    atomic_int thinning;
    atomic_int spare_descriptors;
    int births; /* An eventfd. */
    pthread_t thread;
    bool has_thread;
    Trigger *triggers;
    int cpu_count;
};

static inline int64_t clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline bool read_remote(pid_t pid, uint64_t address, void *target, size_t size) {
    struct iovec here = {target, size}, there = {(void *)address, size};
    return process_vm_readv(pid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

/* These need the process's lock. */
char *room_for_record(Process *process, size_t size);
const Code *code_at(Process *process, pid_t tid, uint64_t address);
/* True if the stack has changed. A span of 0 is measured from `time_ns`. */
bool take_snapshot(Process *process, Thread *thread, int64_t time_ns, uint32_t span_ns, uint32_t flags);
void forget_threads(Watcher *watcher, Process *process);

bool start_thread(pthread_t *thread, void *(*run)(void *), void *argument);
void wake_and_join(pthread_t thread);
bool was_woken_within(const struct timespec *pause);
void *go_rounds(void *watcher);
/* False if no snapshot is wanted of that thread. A pid of 0 stands for any. */
bool snapshot_sampled_thread(Watcher *watcher, pid_t pid, pid_t tid, int64_t time_ns, bool is_prompt);
void arm_trigger(Watcher *watcher, int cpu);
void close_trigger(Trigger *trigger);
