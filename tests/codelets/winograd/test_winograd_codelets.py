import itertools
import threading
import time

import numpy as np
import pytest

from profile_codelet.codelets import tuned
from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.host import EMULATED_AVX512, ISA_FLAGS, supported_isas
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.protocol import Request
from profile_codelet.codelets.reference import check_output
from profile_codelet.codelets.registry import find_codelet
from profile_codelet.codelets.shapes import ConvShape
from profile_codelet.codelets.team import Team
from profile_codelet.codelets.winograd.design import TILES, WinogradDesign
from profile_codelet.codelets.winograd.shares import shares_of
from tests.support.winograd_cases import random_designs

SMALL = ConvShape(2, 16, 24, 9, 9, 3, 3, 1, 1)
LONG = ConvShape(64, 128, 128, 28, 28, 3, 3, 1, 1)


def checked_error(name, request):
    codelet = find_codelet(name)
    workload = codelet.prepare(codelet.plan(request))
    with Team(request.threads) as team:
        team.run(workload.run)
    return workload.check()


@pytest.mark.parametrize("isa", [*ISA_FLAGS, EMULATED_AVX512])
def test_random_shapes_match_float64(isa):
    if isa not in (*supported_isas(), EMULATED_AVX512):
        pytest.skip(f"this CPU has no {isa}")
    for design, threads in random_designs(isa, count_per_tile=24):
        params = {
            "tile": f"{design.tile}x{design.tile}",
            "block_tiles": design.block_tiles,
            "band_channels": design.band_channels - 9,
        }
        request = Request("c", isa, design.shape, threads, params)
        assert checked_error(f"winograd_conv_{design.conv_pass.value}", request) <= 1e-4, request


@pytest.mark.parametrize(
    ("tile", "documented"), [(2, 1e-6), (3, 3e-6), (4, 4e-6), (5, 2e-5), (6, 2e-5), (7, 5e-5)]
)
@pytest.mark.parametrize("channels", [64, 4096])
def test_the_error_of_each_tile_is_as_documented_however_long_the_sum(tile, documented, channels):
    shape = ConvShape(1, channels, 32, 24, 24, 3, 3, 1, 1)
    request = Request(shape=shape, params={"tile": f"{tile}x{tile}"})
    assert 0 < checked_error("winograd_conv_fp", request) <= documented


@pytest.mark.parametrize(
    ("tile", "documented"), [(2, 2e-6), (3, 4e-6), (4, 4e-6), (5, 2e-5), (6, 2e-5), (7, 2e-5)]
)
@pytest.mark.parametrize("batch", [1, 64])
def test_the_error_of_the_weights_is_as_documented(tile, documented, batch):
    shape = ConvShape(batch, 16, 32, 48, 48, 3, 3, 1, 1)
    request = Request(shape=shape, params={"tile": f"{tile}x{tile}"})
    assert 0 < checked_error("winograd_conv_wu", request) <= documented


@pytest.mark.parametrize("impl", ["c", "numba"])
@pytest.mark.parametrize("conv_pass", Pass)
@pytest.mark.parametrize("scales", [(1e-15, 1e-15), (1e15, 1e15), (1e30, 1e-30)])
def test_operands_of_wide_range_keep_to_the_bound(conv_pass, impl, scales):
    """Each operand's values span twelve decades, about its scale. The tile rounds worst of all."""
    generator, shape = np.random.default_rng(0), ConvShape(2, 40, 24, 21, 23, 3, 3, 1, 1)
    operands = [
        np.float32(scale * generator.standard_normal(dims) * 10 ** generator.uniform(-12, 0, dims))
        for scale, dims in zip(scales, conv_pass.dims(shape), strict=False)
    ]
    codelet = find_codelet(f"winograd_conv_{conv_pass.value}")
    plan = codelet.plan(Request(impl, shape=shape, params={"tile": "7x7"}))
    convolution = codelet.bind(plan, *operands)
    convolution.run(0)
    expected = conv_pass.expected(*operands, shape)
    assert 0 < check_output(codelet.name, convolution.result(), expected) <= 1e-4


def test_a_part_that_did_not_run_fails_the_check():
    codelet = find_codelet("winograd_conv_bp")
    workload = codelet.prepare(codelet.plan(Request(shape=SMALL, threads=2)))
    workload.run(0)
    with pytest.raises(CodeletError, match="winograd_conv_bp gave nan"):
        workload.check()


@pytest.mark.parametrize("impl", ["c", "numba"])
def test_a_run_releases_the_gil(impl):
    codelet = find_codelet("winograd_conv_fp")
    workload = codelet.prepare(codelet.plan(Request(impl, "generic", LONG)))
    runner = threading.Thread(target=workload.run, args=(0,))
    target, seen_half_done = workload.convolution.target, False
    last = workload.convolution.design.target
    last_offset = last.channel_offset(last.dims[1] - 1) + (last.pixels - 1) * last.block
    runner.start()
    while runner.is_alive() and not seen_half_done:
        seen_half_done = target[0] == target[0] and target[last_offset] != target[last_offset]
        time.sleep(0.0005)
    runner.join()
    assert seen_half_done


@pytest.mark.parametrize("threads", [1, 2, 3, 8, 64])
@pytest.mark.parametrize("shape", [SMALL, ConvShape(1, 512, 512, 7, 7, 3, 3, 1, 1)])
@pytest.mark.parametrize("conv_pass", [Pass.FORWARD, Pass.BACKWARD_WEIGHTS])
def test_shares_cover_every_tile_or_plane_of_every_band_once(conv_pass, shape, threads):
    design = WinogradDesign(conv_pass, shape, "generic", 4, 12, 16)
    shares = shares_of(design, threads)
    cells = [
        cell for share in shares for cell in itertools.product(range(*share[:2]), range(*share[2:]))
    ]
    assert len(shares) == threads
    count = design.source.planes if design.for_weights else design.tiles
    assert sorted(cells) == list(itertools.product(range(count), range(design.bands)))


def test_threads_divide_the_filters_when_those_outweigh_the_images():
    deep = WinogradDesign(
        Pass.FORWARD, ConvShape(1, 512, 512, 7, 7, 3, 3, 1, 1), "generic", 4, 4, 32
    )
    wide = WinogradDesign(
        Pass.FORWARD, ConvShape(8, 64, 64, 56, 56, 3, 3, 1, 1), "generic", 4, 12, 32
    )
    assert [share[2:] for share in shares_of(deep, 2)] == [(0, 8), (8, 16)]
    assert [share[2:] for share in shares_of(wide, 2)] == [(0, 2), (0, 2)]


@pytest.mark.parametrize(
    ("image", "tile"), [(2, "2x2"), (4, "4x4"), (10, "5x5"), (12, "6x6"), (56, "7x7")]
)
def test_the_tile_follows_the_image(image, tile):
    shape = ConvShape(64, 64, 64, image, image, 3, 3, 1, 1)
    assert (
        find_codelet("winograd_conv_fp").plan(Request(shape=shape)).request.params["tile"] == tile
    )


def test_executed_flops_count_the_products_at_each_point():
    shape = ConvShape(2, 5, 7, 8, 9, 3, 3, 1, 1)
    plan = find_codelet("winograd_conv_fp").plan(Request(shape=shape, params={"tile": "4x4"}))
    assert plan.flops == 2 * (2 * 8 * 9) * 9 * 5 * 7
    assert plan.executed_flops == 2 * (2 * 2 * 3) * 36 * 5 * 7


def test_every_offered_choice_runs_and_a_tuned_one_is_used():
    codelet = find_codelet("winograd_conv_bp")
    parameters = codelet.parameters(Request(shape=SMALL))
    assert len(parameters[0].choices) == len(TILES)
    for parameter in parameters:
        assert parameter.default in parameter.choices
        for choice in parameter.choices:
            request = Request(shape=SMALL, params={parameter.name: choice})
            assert checked_error(codelet.name, request) <= 1e-4

    tuned.remember(codelet.name, codelet.plan(Request(shape=SMALL)).request, {"block_tiles": 7})
    plan = codelet.plan(Request(shape=SMALL))
    assert plan.tuned
    assert plan.request.params["block_tiles"] == 7


def test_huge_block_sizes_cost_no_memory():
    codelet = find_codelet("winograd_conv_fp")
    params = {"block_tiles": 1 << 30, "band_channels": 1 << 30}
    assert codelet.plan(Request(shape=SMALL, params=params)).memory_bytes < 1 << 22
    assert checked_error(codelet.name, Request(shape=SMALL, params=params)) <= 1e-4


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        (Request(shape=ConvShape(1, 8, 8, 9, 9, 5, 5)), "3×3 filter.*use cache_block_conv_fp"),
        (Request(shape=ConvShape(1, 8, 8, 9, 9, 3, 3, 2)), "stride 1"),
        (Request(params={"tile": "8x8"}), "one of 2x2, 3x3, 4x4, 5x5, 6x6, 7x7"),
        (Request(params={"block_tiles": 0}), "a whole number from 1"),
    ],
)
def test_refusals_name_the_remedy(wanted, message):
    with pytest.raises(CodeletError, match=message):
        find_codelet("winograd_conv_fp").plan(wanted)
