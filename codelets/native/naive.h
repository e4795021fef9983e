/* The plain loop nest, on NCHW images and KCRS filters. */
#pragma once
#include "shape.h"

/* Fills the planes of dx from first_plane up to end_plane; a plane is one channel of one image. */
__attribute__((visibility("hidden"))) void naive_conv_bp(
    float *restrict dx, const float *dy, const float *filter, struct conv_shape shape,
    int64_t first_plane, int64_t end_plane);
