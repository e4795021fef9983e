/* A walk through cold memory, one access at a time, by several walkers in lockstep. */
#include "timed.h"

/* No data cache has shorter lines. */
#define FLUSH_STEP_BYTES 32

void flush(const char *start, size_t bytes)
{
    for (size_t offset = 0; offset < bytes + FLUSH_STEP_BYTES; offset += FLUSH_STEP_BYTES) {
        const char *address = start + (offset < bytes ? offset : bytes - 1);
#if defined(__x86_64__)
        __asm__ volatile("clflush (%0)" : : "r"(address) : "memory");
#else
        __asm__ volatile("dc civac, %0" : : "r"(address) : "memory");
#endif
    }
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

/* Nothing after it starts before everything ahead of it is done. */
static inline void settle(void)
{
#if defined(__x86_64__)
    __asm__ volatile("lfence" : : : "memory");
#else
    __asm__ volatile("dsb sy\n\tisb" : : : "memory");
#endif
}

/* Each byte is zero and joins the next address, so that the loads can't overlap. */
void step_walkers(const char *position, const int64_t *starts, size_t walkers)
{
    size_t byte = 0;
    settle();
    for (size_t walker = 0; walker < walkers; walker++) {
        const volatile unsigned char *address = (const unsigned char *)position + starts[walker];
        __asm__("" : "+r"(address));
        byte = address[byte];
    }
    settle();
}
