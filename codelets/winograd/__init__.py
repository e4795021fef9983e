"""The Winograd convolutions for 3×3 filters at stride 1. native/ holds their kernels."""

from profile_codelet.codelets.direct.passes import Pass
from profile_codelet.codelets.winograd.codelet import WinogradCodelet

WINOGRAD = {
    Pass.BACKWARD_DATA: WinogradCodelet(
        Pass.BACKWARD_DATA, "backward-data convolution: Winograd, for 3×3 filters at stride 1"
    ),
    Pass.FORWARD: WinogradCodelet(
        Pass.FORWARD, "forward convolution: Winograd, for 3×3 filters at stride 1"
    ),
}
CODELETS = tuple(WINOGRAD.values())
