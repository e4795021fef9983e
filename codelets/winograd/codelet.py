"""The codelets winograd_conv_fp, _bp and _wu."""

import dataclasses
from dataclasses import dataclass

from profile_codelet.codelets import requests
from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.layouts import Array
from profile_codelet.codelets.parameters import chosen_params
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.protocol import Parameter, Plan, Request
from profile_codelet.codelets.winograd.convolution import WinogradConvolution
from profile_codelet.codelets.winograd.defaults import default_design
from profile_codelet.codelets.winograd.design import TILES, WinogradDesign, applies
from profile_codelet.codelets.workload import ConvWorkload

TILE_NAMES = {f"{tile}x{tile}": tile for tile in TILES}
WEIGHTS_BLOCK_UNIT = 24
SIZES = {
    "block_tiles": "tiles that are transformed together",
    "band_channels": "output channels that are summed together",
}


@dataclass(frozen=True)
class WinogradCodelet:
    conv_pass: Pass
    summary: str
    impls: tuple[str, ...] = requests.IMPLS

    @property
    def name(self) -> str:
        return f"winograd_conv_{self.conv_pass.value}"

    def parameters(self, request: Request) -> tuple[Parameter, ...]:
        design = self.design(dataclasses.replace(request, params={}))
        rows, panel = design.registers.rows, design.registers.channels
        rows = WEIGHTS_BLOCK_UNIT if design.for_weights else rows
        choices = {
            "block_tiles": {min(rows * groups, design.tiles) for groups in (1, 2, 3, 4, 6, 8, 12)},
            "band_channels": {min(panel * panels, design.breadth) for panels in (1, 2, 4, 8)},
        }
        defaults = _params_of(design)
        sizes = (
            Parameter(name, meaning, default, tuple(sorted({default, *choices[name]})))
            for name, meaning in SIZES.items()
            for default in [int(defaults[name])]
        )
        meaning = "the pixels that one transform yields"
        return Parameter("tile", meaning, defaults["tile"], tuple(TILE_NAMES)), *sizes

    def plan(self, request: Request) -> Plan:
        request, _, _ = requests.completed(request)
        chosen, is_tuned = chosen_params(self.name, request, self.parameters(request))
        design = self.design(dataclasses.replace(request, params=chosen))
        request = dataclasses.replace(request, params=_params_of(design))
        floats = design.source.size + design.second_floats + design.target.size
        floats += request.threads * design.scratch_floats
        return requests.plan_of(self.conv_pass, request, is_tuned, 4 * floats, design.product_flops)

    def prepare(self, plan: Plan) -> ConvWorkload:
        return ConvWorkload(self.name, self.conv_pass, plan, self.bind)

    def bind(self, plan: Plan, images: Array, second: Array) -> WinogradConvolution:
        """The planned convolution of the caller's operands."""
        request, impl, _ = requests.completed(plan.request)
        return WinogradConvolution(self.design(request), request.threads, images, second, impl)

    def design(self, request: Request) -> WinogradDesign:
        """The request's parameters, and for the others the defaults that suit its tile."""
        request, _, shape = requests.completed(request)
        if not applies(shape):
            raise CodeletError(
                f"{self.name} needs a 3×3 filter and stride 1, which this shape lacks ({shape}); "
                f"use {self.conv_pass.codelet_name}"
            )
        tile = TILE_NAMES.get(str(request.params.get("tile")))
        default = default_design(self.conv_pass, shape, request.isa, tile)
        sizes = (int(request.params.get(name, getattr(default, name))) for name in SIZES)
        return WinogradDesign(self.conv_pass, shape, request.isa, default.tile, *sizes)


def _params_of(design: WinogradDesign) -> dict[str, int | str]:
    sizes = {name: getattr(design, name) for name in SIZES}
    return {"tile": f"{design.tile}x{design.tile}", **sizes}


WINOGRAD = {
    conv_pass: WinogradCodelet(
        conv_pass, f"{conv_pass.description} convolution: Winograd, for 3×3 filters at stride 1"
    )
    for conv_pass in (Pass.BACKWARD_DATA, Pass.FORWARD, Pass.BACKWARD_WEIGHTS)
}
