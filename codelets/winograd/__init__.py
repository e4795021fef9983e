"""The Winograd convolutions for 3×3 filters at stride 1. native/ holds their kernels."""

from profile_codelet.codelets.winograd.codelet import WINOGRAD
from profile_codelet.codelets.winograd.design import applies
from profile_codelet.codelets.winograd.single_call import convolve, is_faster

__all__ = ["CODELETS", "applies", "convolve", "is_faster"]

CODELETS = tuple(WINOGRAD.values())
