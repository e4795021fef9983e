/* Loads in an order that no prefetcher can follow. */
#include "timed.h"

/* SplitMix64's output function: a fixed order that looks random. */
static uint64_t scramble(uint64_t value)
{
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9u;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebu;
    return value ^ (value >> 31);
}

/* Splices each new node in after a random older one. That keeps the nodes one uniformly random
 * cycle, so a whole sweep costs no more to link than its largest working set. */
void grow_cycle(char *nodes, size_t stride, size_t linked, size_t count)
{
    if (linked == 0) {
        *(void **)nodes = nodes;
        linked = 1;
    }
    for (size_t index = linked; index < count; index++) {
        void **added = (void **)(nodes + index * stride);
        void **before = (void **)(nodes + scramble(index) % index * stride);
        *added = *before;
        *before = added;
    }
}

void *chase(void *node, size_t loads)
{
    _Pragma("GCC unroll 8") for (size_t load = 0; load < loads; load++)
        node = *(void *volatile *)node;
    return node;
}

/* A generator of full period picks a line in each part of the buffer: every line is visited once
 * a lap, and no load waits for another. `count` is a power of two. */
void load_scattered(const char *lines, size_t line_bytes, uint64_t count, uint64_t first,
                    size_t rounds)
{
    const uint64_t part_bytes = count / SCATTER_PARTS * line_bytes;
    uint64_t state = first * line_bytes;
    for (size_t round = 0; round < rounds; round++) {
        state = state * 5 + line_bytes;
        UNROLLED for (uint64_t part = 0; part < SCATTER_PARTS; part++) {
            /* The parts differ in their low bits too, or all their loads would share a set. */
            uint64_t offset = (state ^ part * 0x9e3740) & (part_bytes - line_bytes);
            (void)*(const volatile uint64_t *)(lines + part * part_bytes + offset);
        }
    }
}
