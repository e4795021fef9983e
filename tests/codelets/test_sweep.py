"""Every codelet, implementation, instruction set and tile against the float64 reference."""

import random

import numpy as np
import pytest

from profile_codelet.codelets import host
from profile_codelet.codelets.direct.blocked import BLOCKED
from profile_codelet.codelets.direct.defaults import usable_tiles
from profile_codelet.codelets.direct.tiles import LANES
from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.layers import find_layer
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.protocol import Request
from profile_codelet.codelets.registry import all_codelets
from profile_codelet.codelets.winograd.codelet import WINOGRAD
from tests.codelets.sweep import (
    AWKWARD_SHAPES,
    DIRECT_CODELETS,
    random_sizes,
    run_and_check,
    shapes_for,
)

VARIANTS = [
    pytest.param(codelet, impl, isa, id=f"{codelet.name}-{impl}-{isa}")
    for codelet in all_codelets()
    for impl in codelet.impls
    for isa in LANES
]


def tiles_to_try(codelet, impl, request):
    """Each Numba tile takes a second or two to compile, so passes or widths share them out."""
    tiles = next((p.choices for p in codelet.parameters(request) if p.name == "tile"), [None])
    if impl == "numba" and codelet in BLOCKED.values():
        return tiles[1::2] if codelet.conv_pass is Pass.FORWARD else tiles[::2]
    if impl == "numba" and codelet in WINOGRAD.values():
        return tiles[(4, 8, 16).index(LANES[request.isa]) :: 3]
    return tiles


@pytest.mark.parametrize(("codelet", "impl", "isa"), VARIANTS)
def test_matches_float64(codelet, impl, isa):
    if isa in host.ISA_FLAGS and isa not in host.supported_isas():
        pytest.skip(f"this CPU has no {isa}")
    rng = random.Random(f"{codelet.name} {impl} {isa}")
    limit = 1e-4 if codelet.name.startswith("winograd") else 1e-5
    for shape in shapes_for(codelet, rng.random(), count=12):
        request = Request(impl, isa, shape)
        for tile in tiles_to_try(codelet, impl, request):
            params = random_sizes(codelet, request, rng) | ({"tile": tile} if tile else {})
            assert run_and_check(codelet, impl, isa, shape, rng.randint(1, 5), **params) < limit


def test_the_numba_sweep_leaves_no_tile_out():
    for isa in ("generic", "avx512-emulated", host.choose_isa("auto")):
        request = Request("numba", isa)
        tried = {tile for c in BLOCKED.values() for tile in tiles_to_try(c, "numba", request)}
        assert tried == set(usable_tiles(Pass.FORWARD, isa))


@pytest.mark.parametrize("layer", ["resnet50.conv1", "resnet50.conv5_3x3_stride2", "alexnet.conv2"])
@pytest.mark.parametrize("codelet", BLOCKED.values(), ids=lambda codelet: codelet.name)
def test_real_layers_with_default_blocks(codelet, layer):
    assert run_and_check(codelet, "c", "auto", find_layer(layer), threads=2) < 1e-5


@pytest.mark.parametrize("codelet", DIRECT_CODELETS, ids=lambda codelet: codelet.name)
def test_check_fails_when_a_part_did_not_run(codelet):
    workload = codelet.prepare(codelet.plan(Request(shape=AWKWARD_SHAPES[-1], threads=2)))
    workload.run(0)
    with pytest.raises(CodeletError, match="gave nan"):
        workload.check()


def test_check_fails_on_one_wrong_value():
    codelet = BLOCKED[Pass.BACKWARD_DATA]
    workload = codelet.prepare(codelet.plan(Request(shape=AWKWARD_SHAPES[-1])))
    workload.run(0)
    workload.convolution.target[0] += 0.01
    with pytest.raises(CodeletError, match=r"at \(0, 0, 0, 0\)"):
        workload.check()


@pytest.mark.parametrize("codelet", BLOCKED.values(), ids=lambda codelet: codelet.name)
def test_threads_write_disjoint_and_equal_shares(codelet):
    workload = codelet.prepare(codelet.plan(Request(threads=4)))
    target = workload.convolution.target
    written = []
    for part in range(4):
        target.fill(np.nan)
        workload.run(part)
        written.append(~np.isnan(target))
    assert np.sum(written, axis=0).max() == 1
    counts = np.sum(written, axis=1)
    assert counts.max() < 1.05 * counts.min()
