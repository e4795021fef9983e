"""The codelets winograd_conv_fp and winograd_conv_bp."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from profile_codelet.codelets.direct import requests
from profile_codelet.codelets.direct.passes import Pass
from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.layouts import Array
from profile_codelet.codelets.parameters import chosen_params
from profile_codelet.codelets.protocol import Parameter, Plan, Request
from profile_codelet.codelets.reference import check_output
from profile_codelet.codelets.winograd.convolution import Convolution
from profile_codelet.codelets.winograd.defaults import default_design
from profile_codelet.codelets.winograd.design import TILES, Design, applies
from profile_codelet.codelets.winograd.extension import load_extension

TILE_NAMES = {f"{tile}x{tile}": tile for tile in TILES}
SIZES = {
    "block_tiles": "tiles that are transformed together",
    "band_channels": "channels of the result that are summed together",
}


@dataclass(frozen=True)
class WinogradCodelet:
    conv_pass: Pass
    summary: str
    impls: tuple[str, ...] = ("c",)

    @property
    def name(self) -> str:
        return f"winograd_conv_{self.conv_pass.value}"

    def parameters(self, request: Request) -> tuple[Parameter, ...]:
        design = self.design(dataclasses.replace(request, params={}))
        rows, panel = design.registers.rows, design.registers.channels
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
        request, _, shape = requests.completed(request)
        chosen, is_tuned = chosen_params(self.name, request, self.parameters(request))
        design = self.design(dataclasses.replace(request, params=chosen))
        request = dataclasses.replace(request, params=_params_of(design))
        filters, scratch = load_extension(request.isa).sizes(design.fields)
        floats = design.source.size + design.target.size + filters + request.threads * scratch
        return Plan(
            request,
            requests.facts_of(request),
            tuned=is_tuned,
            flops=shape.flops,
            executed_flops=design.product_flops,
            data_bytes=requests.data_bytes(shape),
            memory_bytes=4 * floats + requests.check_bytes(self.conv_pass, shape),
        )

    def prepare(self, plan: Plan) -> "WinogradWorkload":
        _, _, shape = requests.completed(plan.request)
        operands = requests.random_operands(self.conv_pass, shape)
        return WinogradWorkload(self.name, self.bind(plan, *operands), operands)

    def bind(self, plan: Plan, images: Array, filters: Array) -> Convolution:
        """The planned convolution of the caller's operands."""
        return Convolution(self.design(plan.request), plan.request.threads, images, filters)

    def design(self, request: Request) -> Design:
        """The request's parameters, and for the others the defaults that suit its tile."""
        request, impl, shape = requests.completed(request)
        direct = self.conv_pass.codelet_name
        if impl not in self.impls:
            raise CodeletError(f"{self.name} exists only in C; use --impl c, or {direct}")
        if not applies(shape):
            raise CodeletError(
                f"{self.name} needs a 3×3 filter and stride 1, which this shape lacks ({shape}); "
                f"use {direct}"
            )
        tile = TILE_NAMES.get(str(request.params.get("tile")))
        default = default_design(self.conv_pass, shape, request.isa, tile)
        sizes = (int(request.params.get(name, getattr(default, name))) for name in SIZES)
        return Design(self.conv_pass, shape, request.isa, default.tile, *sizes)


class WinogradWorkload:
    def __init__(self, name: str, convolution: Convolution, operands: tuple[Array, Array]) -> None:
        self.convolution = convolution
        self._name = name
        self._operands = operands
        convolution.target.fill(np.nan)  # so that a result left unwritten fails the check

    def run(self, part: int) -> None:
        self.convolution.run(part)

    def check(self) -> float:
        design = self.convolution.design
        expected = design.conv_pass.expected(*self._operands, design.shape)
        return check_output(self._name, self.convolution.result(), expected)


def _params_of(design: Design) -> dict[str, int | str]:
    sizes = {name: getattr(design, name) for name in SIZES}
    return {"tile": f"{design.tile}x{design.tile}", **sizes}


WINOGRAD = {
    Pass.BACKWARD_DATA: WinogradCodelet(
        Pass.BACKWARD_DATA, "backward-data convolution: Winograd, for 3×3 filters at stride 1"
    ),
    Pass.FORWARD: WinogradCodelet(
        Pass.FORWARD, "forward convolution: Winograd, for 3×3 filters at stride 1"
    ),
}
