"""The codelets cache_block_conv_fp, _bp and _wu."""

import dataclasses
from dataclasses import dataclass

from profile_codelet.codelets import requests
from profile_codelet.codelets.direct.convolution import BlockedConvolution
from profile_codelet.codelets.direct.defaults import default_design, default_tile, usable_tiles
from profile_codelet.codelets.direct.design import BlockedDesign
from profile_codelet.codelets.direct.kernels import blocked_kernel
from profile_codelet.codelets.direct.schedule import schedule_bytes
from profile_codelet.codelets.layouts import HUGE_PAGE_BYTES, Array
from profile_codelet.codelets.parameters import chosen_params
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.protocol import Parameter, Plan, Request
from profile_codelet.codelets.workload import ConvWorkload

SIZES = {
    "layout_channels": "channels that lie side by side in memory",
    "block_pixels": "pixels in a cache block",
    "block_c": "input channels in a cache block",
    "block_k": "output channels in a cache block",
}


@dataclass(frozen=True)
class BlockedCodelet:
    conv_pass: Pass
    summary: str
    impls: tuple[str, ...] = requests.IMPLS

    @property
    def name(self) -> str:
        return self.conv_pass.codelet_name

    def parameters(self, request: Request) -> tuple[Parameter, ...]:
        request, _, shape = requests.completed(request)
        design = self._design(dataclasses.replace(request, params={}))
        tiles = tuple(usable_tiles(self.conv_pass, request.isa))
        most_pixels = max(design.scalars.pixels, design.vector_image.pixels)
        choices = {
            "layout_channels": {8, 16, 64, 256},
            "block_pixels": _doublings(96, min(most_pixels, 6144)),
            "block_c": _doublings(32, shape.in_channels),
            "block_k": _doublings(32, shape.out_channels),
        }
        sizes = (
            Parameter(name, meaning, default, tuple(sorted({default, *choices[name]})))
            for name, meaning in SIZES.items()
            for default in [getattr(design, name)]
        )
        return Parameter("tile", "rows × vectors of registers", design.tile.name, tiles), *sizes

    def plan(self, request: Request) -> Plan:
        request, _, _ = requests.completed(request)
        chosen, is_tuned = chosen_params(self.name, request, self.parameters(request))
        design = self._design(dataclasses.replace(request, params=chosen))
        params = {"tile": design.tile.name} | {name: getattr(design, name) for name in SIZES}
        request = dataclasses.replace(request, params=params)
        # Packing a filter takes two more copies of it, and each array ends on a whole huge page.
        packed = design.scalars.size + design.vector_image.size + 3 * design.filter.size
        own_bytes = 4 * packed + 3 * HUGE_PAGE_BYTES + schedule_bytes(design)
        return requests.plan_of(self.conv_pass, request, is_tuned, own_bytes)

    def prepare(self, plan: Plan) -> ConvWorkload:
        return ConvWorkload(self.name, self.conv_pass, plan, self.bind)

    def bind(self, plan: Plan, first: Array, second: Array) -> BlockedConvolution:
        """The planned convolution of the caller's operands."""
        request, impl, _ = requests.completed(plan.request)
        design = self._design(request)
        kernel = blocked_kernel(impl, request.isa, self.conv_pass, design.tile)
        return BlockedConvolution(design, kernel, request.threads, first, second)

    def _design(self, request: Request) -> BlockedDesign:
        """The request's parameters, and for the others the defaults that suit its tile."""
        request, _, shape = requests.completed(request)
        if "tile" in request.params:
            tile = usable_tiles(self.conv_pass, request.isa)[str(request.params["tile"])]
        else:
            tile = default_tile(self.conv_pass, shape, request.isa)
        default = default_design(self.conv_pass, shape, tile)
        sizes = {name: int(request.params.get(name, getattr(default, name))) for name in SIZES}
        return BlockedDesign(self.conv_pass, shape, tile, **sizes)


def _doublings(least: int, most: int) -> set[int]:
    return {min(least << power, most) for power in range(12)}


BLOCKED = {
    conv_pass: BlockedCodelet(
        conv_pass, f"{conv_pass.description} convolution: direct, cache-blocked, register-tiled"
    )
    for conv_pass in (Pass.BACKWARD_DATA, Pass.FORWARD, Pass.BACKWARD_WEIGHTS)
}
