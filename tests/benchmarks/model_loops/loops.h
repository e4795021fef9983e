/* Loops as programs have them, for model_everyday.py. Each takes one step through its arrays for
 * each of `n` items. The number in its name is the bytes of the longest step. */
#include <math.h>
#include <stdint.h>

#define LOOP(name, type)                                                                           \
    __attribute__((noinline)) void name(long n, type *restrict out, const type *restrict a,        \
                                        const type *restrict b, const int32_t *restrict index)
#define EACH for (long i = 0; i < n; i++)

void repeat(void (*loop)(long, void *, void *, void *, void *), long calls, long n, void *out,
            void *a, void *b, void *index)
{
    while (calls--)
        loop(n, out, a, b, index);
}
