/* The loops of loops.h. Their floats start as ones, and stay far from overflow and denormals. */
#include "loops.h"

#define UNROLLED _Pragma("GCC unroll 16")
#define EACH_TRIP _Pragma("GCC unroll 1") for (size_t i = 0; i < trips; i++)
#define SUMS 12

static uint64_t total(vector sum)
{
    float all = 0;
    UNROLLED for (int lane = 0; lane < LANES; lane++) all += sum[lane];
    return all;
}

/* Latency: every iteration waits for the one before. */

uint64_t integer_multiply_chain(void *data, size_t trips, uint64_t state)
{
    EACH_TRIP state = state * 6364136223846793005u + 1442695040888963407u;
    return state;
}

uint64_t add_chain(void *data, size_t trips, uint64_t state)
{
    double sum = 0, step = *(float *)data;
    EACH_TRIP sum += step;
    return sum;
}

uint64_t multiply_add_chain(void *data, size_t trips, uint64_t state)
{
    double value = 0, one = *(float *)data;
    EACH_TRIP value = value * one + one;
    return value;
}

uint64_t divide_chain(void *data, size_t trips, uint64_t state)
{
    double value = 1.7, numerator = *(float *)data + 2.1;
    EACH_TRIP value = numerator / value;
    return value * 1000;
}

uint64_t square_root_chain(void *data, size_t trips, uint64_t state)
{
    double value = 1.7, one = *(float *)data;
    EACH_TRIP value = __builtin_sqrt(value + one);
    return value * 1000;
}

/* `data` holds a cycle of pointers, and `state` is the offset of one of them. */
uint64_t pointer_chase(void *data, size_t trips, uint64_t state)
{
    char *node = (char *)data + state;
    EACH_TRIP node = *(char **)node;
    return node - (char *)data;
}

/* Throughput of arithmetic. */

uint64_t scalar_peak(void *data, size_t trips, uint64_t state)
{
    const float *start = data, tiny = start[0] * 1e-9f;
    float sums[SUMS], all = 0;
    UNROLLED for (int j = 0; j < SUMS; j++) sums[j] = start[j];
    EACH_TRIP {
        UNROLLED for (int j = 0; j < SUMS; j++) sums[j] += sums[j] * tiny;
    }
    UNROLLED for (int j = 0; j < SUMS; j++) all += sums[j];
    return all;
}

uint64_t vector_peak(void *data, size_t trips, uint64_t state)
{
    const vector *start = data, tiny = start[0] * 1e-9f;
    vector sums[SUMS];
    UNROLLED for (int j = 0; j < SUMS; j++) sums[j] = start[j];
    EACH_TRIP {
        UNROLLED for (int j = 0; j < SUMS; j++) sums[j] += sums[j] * tiny;
    }
    UNROLLED for (int j = 1; j < SUMS; j++) sums[0] += sums[j];
    return total(sums[0]);
}

uint64_t vector_divide(void *data, size_t trips, uint64_t state)
{
    vector *x = data;
    EACH_TRIP x[i] = 3.1f / x[i];
    return state;
}

uint64_t integer_divide(void *data, size_t trips, uint64_t state)
{
    const uint32_t *x = data, divisor = x[0] % 1000 + 7;
    uint32_t sum = 0;
    EACH_TRIP sum += x[i] / divisor;
    return sum;
}

/* Reductions, as people write them: into one variable. */

uint64_t scalar_sum(void *data, size_t trips, uint64_t state)
{
    const float *x = data;
    float sum = 0;
    EACH_TRIP sum += x[i];
    return sum;
}

uint64_t scalar_maximum(void *data, size_t trips, uint64_t state)
{
    const float *x = data;
    float most = 0;
    EACH_TRIP most = most > x[i] ? most : x[i];
    return most;
}

uint64_t vector_dot(void *data, size_t trips, uint64_t state)
{
    const vector *x = data, *y = x + trips;
    vector sum = {0};
    EACH_TRIP sum += x[i] * y[i];
    return total(sum);
}

/* Bandwidth. */

uint64_t stream_sum(void *data, size_t trips, uint64_t state)
{
    const vector *x = data;
    vector sums[8] = {0};
    EACH_TRIP {
        UNROLLED for (int j = 0; j < 8; j++) sums[j] += x[8 * i + j];
    }
    UNROLLED for (int j = 1; j < 8; j++) sums[0] += sums[j];
    return total(sums[0]);
}

uint64_t stream_fill(void *data, size_t trips, uint64_t state)
{
    vector *x = data, value = x[0];
    EACH_TRIP {
        UNROLLED for (int j = 0; j < 4; j++) x[4 * i + j] = value;
    }
    return state;
}

uint64_t stream_triad(void *data, size_t trips, uint64_t state)
{
    const vector *x = data, *y = x + trips;
    vector *z = (vector *)data + 2 * trips;
    EACH_TRIP z[i] = x[i] + 3.0f * y[i];
    return state;
}

/* One integer of each cache line. */
uint64_t strided_sum(void *data, size_t trips, uint64_t state)
{
    const uint32_t *x = data;
    uint32_t sum = 0;
    EACH_TRIP sum += x[16 * i];
    return sum;
}
