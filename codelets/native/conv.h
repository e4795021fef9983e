/* The kernels of one instruction set. Compile conv.c with LANES set to its floats per vector. */
#pragma once
#include "schedule.h"

typedef void conv_kernel(const struct convolution *);

/* The kernel with a symbol such as "cache_block_conv_bp.6x2", or NULL. */
__attribute__((visibility("hidden"))) conv_kernel *find_kernel(const char *symbol);
