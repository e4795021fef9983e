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

/* Addresses come from a generator of full period, modulo `count`, a power of two: every line is
 * visited once a lap, and no load waits for another. */
void load_scattered(const char *lines, size_t line_bytes, uint64_t count, uint64_t first,
                    size_t loads)
{
    const uint64_t mask = count * line_bytes - 1;
    uint64_t offset = first * line_bytes;
    _Pragma("GCC unroll 8") for (size_t load = 0; load < loads; load++) {
        (void)*(const volatile uint64_t *)(lines + (offset & mask));
        offset = offset * 5 + line_bytes;
    }
}
