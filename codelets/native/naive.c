/* The backward-data pass as its definition reads: no blocking, no tiles, no special layout. */
#include "naive.h"

void naive_conv_bp(float *restrict dx, const float *dy, const float *filter,
                   struct conv_shape shape, int64_t first_plane, int64_t end_plane)
{
    const int64_t C = shape.in_channels, H = shape.height, W = shape.width;
    const int64_t K = shape.out_channels, P = shape.out_height, Q = shape.out_width;
    const int64_t R = shape.filter_height, S = shape.filter_width;

    for (int64_t plane = first_plane; plane < end_plane; plane++) {
        const int64_t n = plane / C, c = plane % C;
        for (int64_t pixel = 0; pixel < H * W; pixel++)
            dx[plane * H * W + pixel] = 0;
        for (int64_t k = 0; k < K; k++)
            for (int64_t p = 0; p < P; p++)
                for (int64_t q = 0; q < Q; q++)
                    for (int64_t r = 0; r < R; r++)
                        for (int64_t s = 0; s < S; s++) {
                            const int64_t h = p * shape.stride + r - shape.pad;
                            const int64_t w = q * shape.stride + s - shape.pad;
                            if (h >= 0 && h < H && w >= 0 && w < W)
                                dx[(plane * H + h) * W + w] += dy[((n * K + k) * P + p) * Q + q] *
                                                               filter[((k * C + c) * R + r) * S + s];
                        }
    }
}
