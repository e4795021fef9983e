/* Loops bound by arithmetic alone: one counts the core's clock, the others reach its peak. */
#include "timed.h"

/* An addition of two registers takes one cycle on every core. An immediate would not do: recent
 * cores fold those while renaming. */
void add_chain(size_t rounds)
{
    uint64_t sum = 0, step = 1;
    __asm__ volatile("" : "+r"(step));
    for (size_t round = 0; round < rounds; round++) {
        UNROLLED for (int i = 0; i < ADDS_PER_ROUND; i++) {
            sum += step;
            __asm__ volatile("" : "+r"(sum));
        }
    }
}

/* The factor is too small to change a sum, so none overflows or turns denormal. */
#define MULTIPLY_ADD_LOOP(name, type, attributes)                                                  \
    attributes static void name(size_t rounds)                                                     \
    {                                                                                              \
        type factor = (type){0} + 1e-9f, sums[ACCUMULATORS];                                       \
        __asm__ volatile("" : "+" VECTOR_REGISTER(factor));                                        \
        UNROLLED for (int i = 0; i < ACCUMULATORS; i++) sums[i] = factor + (i + 1.0f);             \
        _Pragma("GCC unroll 1") for (size_t round = 0; round < rounds; round++) {                  \
            UNROLLED for (int i = 0; i < ACCUMULATORS; i++) sums[i] += sums[i] * factor;           \
        }                                                                                          \
        UNROLLED for (int i = 0; i < ACCUMULATORS; i++) {                                          \
            __asm__ volatile("" : : VECTOR_REGISTER(sums[i]));                                     \
        }                                                                                          \
    }

#if defined(__x86_64__)

MULTIPLY_ADD_LOOP(unfused32, float, )
MULTIPLY_ADD_LOOP(unfused128, vector128, )
MULTIPLY_ADD_LOOP(unfused256, vector256, __attribute__((target("avx"))))
MULTIPLY_ADD_LOOP(fused32, float, __attribute__((target("fma"))))
MULTIPLY_ADD_LOOP(fused128, vector128, __attribute__((target("fma"))))
MULTIPLY_ADD_LOOP(fused256, vector256, __attribute__((target("fma"))))
MULTIPLY_ADD_LOOP(fused512, vector512, __attribute__((target("avx512f"))))

multiply_add_loop multiply_adds_of(int bits)
{
    bool fused = __builtin_cpu_supports("fma");
    if (bits == 32)
        return fused ? fused32 : unfused32;
    if (bits == 128)
        return fused ? fused128 : unfused128;
    if (bits == 256 && __builtin_cpu_supports("avx"))
        return fused ? fused256 : unfused256;
    return bits == 512 && __builtin_cpu_supports("avx512f") ? fused512 : NULL;
}

#else

MULTIPLY_ADD_LOOP(fused32, float, )
MULTIPLY_ADD_LOOP(fused128, vector128, )

multiply_add_loop multiply_adds_of(int bits)
{
    return bits == 32 ? fused32 : bits == 128 ? fused128 : NULL;
}

#endif
