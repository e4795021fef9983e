/* The probe's loops. They do a known amount of work and time nothing: module.c holds the clock.
 * Empty assembly statements keep the compiler from merging or dropping that work. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__)
#define VECTOR_REGISTER "v"
#define ACCUMULATORS 12 /* Of 16 registers; two 5-cycle units need 10. */
#else
#define VECTOR_REGISTER "w"
#define ACCUMULATORS 24
#endif

#define UNROLLED _Pragma("GCC unroll 64")
#define ADDS_PER_ROUND 64
#define SCATTER_PARTS 8
#define STREAM_BLOCK_BYTES 1024
#define STREAMS 4

typedef float vector128 __attribute__((vector_size(16), may_alias));
typedef float vector256 __attribute__((vector_size(32), may_alias));
typedef float vector512 __attribute__((vector_size(64), may_alias));

/* arithmetic.c */
typedef void (*multiply_add_loop)(size_t rounds);
void add_chain(size_t rounds);
/* ACCUMULATORS multiply-adds a round; NULL for a width that this CPU lacks. */
multiply_add_loop multiply_adds_of(int bits);

/* chase.c: a node is a pointer to the next one, and nodes lie `stride` bytes apart. */
void grow_cycle(char *nodes, size_t stride, size_t linked, size_t count);
void *chase(void *node, size_t loads);
void load_scattered(const char *lines, size_t line_bytes, uint64_t count, uint64_t first,
                    size_t rounds);

/* stream.c: `data` is aligned to 64 bytes and holds whole blocks. */
void read_stream(char *data, size_t bytes, size_t passes);
void write_stream(char *data, size_t bytes, size_t passes);
void read_streams(const char *data, size_t bytes);

/* walk.c */
void flush(const char *start, size_t bytes);
/* One dependent load at `position` plus each start. It may lie up to 255 bytes further on where
 * the memory is not zero. */
void step_walkers(const char *position, const int64_t *starts, size_t walkers);
