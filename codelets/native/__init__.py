"""The direct convolutions in C: one extension for each instruction set."""
