/* The geometry of one image's convolution, named as in the forward pass; ConvShape.sizes. */
#pragma once
#include <stdint.h>

struct conv_shape {
    int64_t in_channels, out_channels, height, width, filter_height, filter_width;
    int64_t stride, pad, out_height, out_width;
};
