"""The direct convolutions: how they are planned. ../native/ and jit/ hold the kernels."""

from profile_codelet.codelets.direct.blocked import BlockedCodelet
from profile_codelet.codelets.direct.naive import NaiveCodelet
from profile_codelet.codelets.direct.passes import Pass
from profile_codelet.codelets.protocol import Codelet

BLOCKED = {
    Pass.BACKWARD_DATA: BlockedCodelet(
        Pass.BACKWARD_DATA, "backward-data convolution: direct, cache-blocked, register-tiled"
    ),
    Pass.FORWARD: BlockedCodelet(
        Pass.FORWARD, "forward convolution: direct, cache-blocked, register-tiled"
    ),
    Pass.BACKWARD_WEIGHTS: BlockedCodelet(
        Pass.BACKWARD_WEIGHTS, "backward-weights convolution: direct, cache-blocked, register-tiled"
    ),
}
CODELETS: tuple[Codelet, ...] = (*BLOCKED.values(), NaiveCodelet())
