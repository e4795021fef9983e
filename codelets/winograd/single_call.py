"""Winograd for conv2d and its two gradients, where every call transforms the filters anew."""

import functools
import math

from profile_codelet.codelets.host import choose_isa
from profile_codelet.codelets.layouts import Array
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.protocol import Request
from profile_codelet.codelets.shapes import ConvShape
from profile_codelet.codelets.team import Team
from profile_codelet.codelets.winograd import accuracy, costs
from profile_codelet.codelets.winograd.codelet import WINOGRAD
from profile_codelet.codelets.winograd.convolution import WinogradConvolution
from profile_codelet.codelets.winograd.defaults import default_design
from profile_codelet.codelets.winograd.design import WinogradDesign, applies


@functools.lru_cache(maxsize=256)
def is_faster(conv_pass: Pass, shape: ConvShape, isa: str = "auto") -> bool:
    """Whether one whole call, changes of layout included, should be quicker than a direct one."""
    if not applies(shape):
        return False
    design = _cheapest(conv_pass, shape, choose_isa(isa))
    return costs.call_cycles(design) < costs.direct_call_cycles(design)


def convolve(
    conv_pass: Pass, images: Array, second: Array, shape: ConvShape, isa: str, threads: int
) -> Array | None:
    """The result, or None where the error bound is in doubt: then convolve directly."""
    codelet = WINOGRAD[conv_pass]
    plan = codelet.plan(Request("c", isa, shape, threads))
    design = codelet.design(plan.request)
    if not (plan.tuned and design.tile in accuracy.CAREFUL_TILES):
        design = _cheapest(conv_pass, shape, plan.request.isa)
    estimate = accuracy.error_estimate(design, images, second)
    if not math.isfinite(estimate):
        return None
    convolution = WinogradConvolution(design, threads, images, second)
    with Team(threads) as team:
        team.run(convolution.run)
    result = convolution.result()
    return result if accuracy.within_bound(estimate, result) else None


def _cheapest(conv_pass: Pass, shape: ConvShape, isa: str) -> WinogradDesign:
    designs = (default_design(conv_pass, shape, isa, tile) for tile in accuracy.CAREFUL_TILES)
    return min(designs, key=costs.call_cycles)
