"""The backward-data pass as its definition reads, in Numba: the counterpart of native/naive.c."""

import functools

from numba import njit, types

from profile_codelet.codelets.layouts import Array
from profile_codelet.codelets.protocol import Kernel


def naive_conv_bp(
    dx: Array, dy: Array, filters: Array, sizes: tuple[int, ...], first_plane: int, end_plane: int
) -> None:
    C, K, H, W, R, S, stride, pad, P, Q = sizes
    for plane in range(first_plane, end_plane):
        n, c = divmod(plane, C)
        for pixel in range(H * W):
            dx[plane * H * W + pixel] = 0
        for k in range(K):
            for p in range(P):
                for q in range(Q):
                    for r in range(R):
                        for s in range(S):
                            h = p * stride + r - pad
                            w = q * stride + s - pad
                            if 0 <= h < H and 0 <= w < W:
                                gradient = dy[((n * K + k) * P + p) * Q + q]
                                weight = filters[((k * C + c) * R + r) * S + s]
                                dx[(plane * H + h) * W + w] += gradient * weight


@functools.cache
def compile_kernel() -> Kernel:
    floats, size = types.float32[::1], types.int64
    signature = types.void(floats, floats, floats, types.UniTuple(size, 10), size, size)
    kernel: Kernel = njit(signature, nogil=True)(naive_conv_bp)
    return kernel
