/* Sequential reads and writes with the widest vectors, and no arithmetic on them. */
#include "timed.h"

#define STREAM_LOOP(name, type, attributes, access)                                                \
    attributes static void name(char *data, size_t bytes, size_t passes)                           \
    {                                                                                              \
        type value = (type){0} + 1.0f;                                                             \
        for (size_t pass = 0; pass < passes; pass++)                                               \
            for (char *block = data; block < data + bytes; block += STREAM_BLOCK_BYTES) {          \
                volatile type *vectors = (volatile type *)block;                                   \
                UNROLLED for (size_t i = 0; i < STREAM_BLOCK_BYTES / sizeof(type); i++) access;    \
            }                                                                                      \
        __asm__ volatile("" : : VECTOR_REGISTER(value));                                           \
    }

#define STREAM_LOOPS(bits, attributes)                                                             \
    STREAM_LOOP(read##bits, vector##bits, attributes, value = vectors[i])                          \
    STREAM_LOOP(write##bits, vector##bits, attributes, vectors[i] = value)

STREAM_LOOPS(128, )

#if defined(__x86_64__)
STREAM_LOOPS(256, __attribute__((target("avx"))))
STREAM_LOOPS(512, __attribute__((target("avx512f"))))
#define WIDEST(loop)                                                                               \
    (__builtin_cpu_supports("avx512f") ? loop##512                                                 \
     : __builtin_cpu_supports("avx")   ? loop##256                                                 \
                                       : loop##128)
#else
#define WIDEST(loop) loop##128
#endif

void read_stream(char *data, size_t bytes, size_t passes)
{
    WIDEST(read)(data, bytes, passes);
}

void write_stream(char *data, size_t bytes, size_t passes)
{
    WIDEST(write)(data, bytes, passes);
}

/* Prefetchers keep only so many lines of one stream in flight. Memory is too slow for the width of
 * the loads to matter. */
void read_streams(const char *data, size_t bytes)
{
    const size_t part_bytes = bytes / STREAMS;
    for (size_t line = 0; line < part_bytes; line += 64)
        UNROLLED for (size_t part = 0; part < STREAMS; part++) {
            const volatile vector128 *vectors = (const void *)(data + part * part_bytes + line);
            UNROLLED for (int i = 0; i < 4; i++) {
                vector128 value = vectors[i];
                __asm__ volatile("" : : VECTOR_REGISTER(value));
            }
        }
}
