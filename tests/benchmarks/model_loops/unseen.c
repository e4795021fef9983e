/* Written after the model. Move a loop to seen.c before changing the model for its sake. */
#include "loops.h"

LOOP(blend_4, float) { EACH out[i] = a[i] + (b[i] - a[i]) * out[i] * 0.5f; }
LOOP(softsign_4, float) { EACH out[i] = a[i] / (1 + fabsf(a[i])); }
LOOP(distance_8, double) { EACH out[i] = sqrt(a[i] * a[i] + b[i] * b[i]); }
LOOP(difference_8, double) { EACH out[i] = (a[i + 1] - a[i]) / b[i]; }
LOOP(permute_4, float) { EACH out[index[i]] = a[i] * b[i]; }
LOOP(decimal_4, uint32_t) { EACH out[i] = a[i] / 10 + b[i] % 10; }
LOOP(to_float_4, float) { EACH out[i] = index[i] * 0.001f + a[i]; }
LOOP(recurrence_8, double) { EACH out[i + 2] = 0.5 * out[i + 1] - 0.25 * out[i] + a[i]; }

LOOP(five_taps_4, float)
{
    EACH out[i] = 0.1f * a[i] + 0.2f * a[i + 1] + 0.4f * a[i + 2] + 0.2f * a[i + 3] + a[i + 4];
}

LOOP(rational_8, double)
{
    EACH {
        double square = a[i] * a[i];
        out[i] = a[i] * (135135 + square * (17325 + square * (378 + square))) /
                 (135135 + square * (62370 + square * (3150 + square * 28)));
    }
}

LOOP(newton_root_4, float)
{
    EACH {
        float guess = b[i];
        _Pragma("GCC unroll 3") for (int step = 0; step < 3; step++)
            guess *= 1.5f - 0.5f * a[i] * guess * guess;
        out[i] = guess;
    }
}

LOOP(upwind_flux_8, double)
{
    EACH {
        double speed = 0.5 * (b[i] + b[i + 1]);
        out[i] = 0.5 * (speed * (a[i] + a[i + 1]) - fabs(speed) * (a[i + 1] - a[i]));
    }
}

LOOP(sparse_row_8, double)
{
    double sum = 0;
    EACH sum += b[i] * a[index[i]];
    out[0] = sum;
}

LOOP(running_mean_8, double)
{
    double mean = 0;
    EACH mean += (a[i] - mean) / (i + 1);
    out[0] = mean;
}

LOOP(checksum_4, uint32_t)
{
    uint32_t low = 1, high = 0;
    EACH low = (low + (a[i] & 255)) % 65521, high = (high + low) % 65521;
    out[0] = high << 16 | low;
}

LOOP(count_above_4, int32_t)
{
    int32_t count = 0;
    EACH count += a[i] > b[i];
    out[0] = count;
}

LOOP(grey_4, uint32_t)
{
    EACH out[i] = (77 * (a[i] & 255) + 150 * (a[i] >> 8 & 255) + 29 * (a[i] >> 16 & 255)) >> 8;
}

LOOP(edit_row_4, int32_t)
{
    EACH {
        int32_t diagonal = index[i] + (a[i] != b[i]), left = out[i] + 1;
        out[i + 1] = diagonal < left ? diagonal : left;
    }
}
