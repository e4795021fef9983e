"""The Winograd convolutions for 3×3 filters at stride 1. native/ holds their kernels."""
