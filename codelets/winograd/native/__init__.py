"""The Winograd convolution in C: one extension for each instruction set."""
