/* The model was changed after its errors on these had been seen. */
#include "loops.h"

LOOP(axpy_8, double) { EACH out[i] = 0.999 * out[i] + a[i]; }
LOOP(stencil_8, double) { EACH out[i] = 0.25 * (a[i] + a[i + 2]) + 0.5 * a[i + 1] - b[i]; }
LOOP(prefix_sum_8, double) { EACH out[i + 1] = out[i] + a[i]; }
LOOP(tridiagonal_8, double) { EACH out[i + 1] = a[i] / (4 + b[i] - out[i]); }
LOOP(lookup_8, double) { EACH out[i] = a[index[i]] * b[i]; }
LOOP(normalise_4, float) { EACH out[i] = a[i] / sqrtf(a[i] * a[i] + b[i] * b[i]); }
LOOP(quantise_4, float) { EACH out[i] = (int)(a[i] * 127.5f) * (1 / 127.5f); }
LOOP(promoted_4, float) { EACH out[i] = a[i] * 0.1 + b[i] * 0.7; }
LOOP(histogram_4, uint32_t) { EACH out[index[i]] += a[i]; }
LOOP(remainder_4, uint32_t) { EACH out[i] = a[i] % (index[i] + 1000); }
LOOP(average_4, uint32_t) { EACH out[i] = (a[i] & b[i]) + ((a[i] ^ b[i]) >> 1); }

LOOP(polynomial_8, double)
{
    EACH {
        double sum = 0.3;
        _Pragma("GCC unroll 12") for (int power = 12; power > 0; power--)
            sum = sum * a[i] + 1.0 / power;
        out[i] = sum;
    }
}

LOOP(complex_product_8, float)
{
    EACH {
        out[2 * i] = a[2 * i] * b[2 * i] - a[2 * i + 1] * b[2 * i + 1];
        out[2 * i + 1] = a[2 * i] * b[2 * i + 1] + a[2 * i + 1] * b[2 * i];
    }
}

LOOP(lennard_jones_8, double)
{
    EACH {
        double inverse = 1 / (a[i] * a[i] + b[i] * b[i]), sixth = inverse * inverse * inverse;
        out[i] = 48 * sixth * (sixth - 0.5) * inverse;
    }
}

LOOP(variance_8, double)
{
    double sum = 0, squares = 0;
    EACH sum += a[i], squares += a[i] * a[i];
    out[0] = squares / n - sum * sum / n / n;
}

LOOP(compensated_sum_8, double)
{
    double sum = 0, lost = 0;
    EACH {
        double term = a[i] - lost, next = sum + term;
        lost = next - sum - term;
        sum = next;
    }
    out[0] = sum;
}

LOOP(string_hash_4, uint32_t)
{
    uint32_t hash = 2166136261u;
    EACH hash = (hash ^ a[i]) * 16777619u;
    out[0] = hash;
}

LOOP(mix_bits_4, uint32_t)
{
    EACH {
        uint32_t bits = (a[i] ^ a[i] >> 16) * 0x45d9f3b;
        bits = (bits ^ bits >> 16) * 0x45d9f3b;
        out[i] = bits ^ bits >> 16;
    }
}

LOOP(random_fill_8, uint64_t)
{
    uint64_t state = a[0];
    EACH state ^= state << 13, state ^= state >> 7, out[i] = state ^= state << 17;
}

LOOP(smooth_4, float)
{
    float level = 0;
    EACH out[i] = level = level + 0.1f * (a[i] - level);
}
