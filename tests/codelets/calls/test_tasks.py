"""Every task of a whole call, on plans of all kinds, with each instruction set."""

import ctypes
import mmap
import random
from functools import partial

import numpy as np
import pytest

from profile_codelet.codelets import host
from profile_codelet.codelets.calls.arguments import Options
from profile_codelet.codelets.calls.direct_plans import direct_plans
from profile_codelet.codelets.calls.grids import Region, grids_of
from profile_codelet.codelets.calls.plans import fastest
from profile_codelet.codelets.calls.workspaces import Workspace
from profile_codelet.codelets.functions import planned_call
from profile_codelet.codelets.layers import DEFAULT_SHAPE, LAYERS
from profile_codelet.codelets.layouts import round_up
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.shapes import ConvShape
from tests.support import task_cases

ISAS = (*host.ISA_FLAGS, host.EMULATED_AVX512)
PROT_NONE = 0


def beside_a_wall(array, at_end):
    """A copy that touches a page which faults. The sanitizers do not see masked accesses."""
    size = round_up(array.nbytes, mmap.PAGESIZE)
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    for wall in (0, mmap.PAGESIZE + size):
        address = ctypes.c_void_p(memory.ctypes.data + wall)
        assert ctypes.CDLL(None).mprotect(address, mmap.PAGESIZE, PROT_NONE) == 0
    start = mmap.PAGESIZE + (size - array.nbytes if at_end else 0)
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.fixture
def scratch_full_of_nans(monkeypatch):
    areas = Workspace.areas

    def spoiled(self, *sizes):
        both = areas(self, *sizes)
        for area in both:
            area.fill(np.nan)
        return both

    monkeypatch.setattr(Workspace, "areas", spoiled)


@pytest.mark.usefixtures("scratch_full_of_nans")
@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(
    ("cases", "kinds"),
    [
        (task_cases.direct_cases, task_cases.DIRECT_KINDS),
        (task_cases.winograd_cases, task_cases.WINOGRAD_KINDS),
    ],
    ids=["direct", "winograd"],
)
def test_each_matches_float64_and_stays_inside_its_arrays(isa, cases, kinds):
    if isa not in (*host.supported_isas(), host.EMULATED_AVX512):
        pytest.skip(f"this CPU has no {isa}")
    for at_end, count in (True, 25), (False, 0):
        placed = partial(beside_a_wall, at_end=at_end)
        assert task_cases.check_cases(isa, cases(isa, count), placed) == kinds


def test_regions_cover_the_whole_and_are_runs_unless_tall_ones_are_asked_for():
    rng = random.Random(0)
    for _ in range(500):
        whole = Region(rng.randint(1, 9), rng.randint(1, 40), rng.randint(1, 300))
        for grid in grids_of(whole, [rng.randint(1, 2000)], 1, rng.choice([1, 16, 64])):
            assert sum(region.pixels * count for region, count in grid.sizes()) == whole.pixels
            assert sum(count for _, count in grid.sizes()) == grid.regions
            assert grid.has_runs or grid.step[1:] == whole[1:]


def plan_of(conv_pass, shape, threads=1):
    options = Options(shape.stride, shape.pad, "c", "auto", threads, "auto")
    return planned_call(conv_pass, shape.input_dims, shape.filter_dims, None, options).plan


@pytest.mark.parametrize("conv_pass", Pass)
def test_winograd_is_chosen_only_where_it_applies_and_pays(conv_pass):
    assert plan_of(conv_pass, DEFAULT_SHAPE).tile
    assert not plan_of(conv_pass, LAYERS["resnet50.conv3_3x3_stride2"]).tile
    assert not plan_of(conv_pass, ConvShape(8, 1, 8, 224, 224, 3, 3, 1, 1)).tile
    assert not plan_of(conv_pass, ConvShape(1, 1024, 1024, 1, 1, 3, 3, 1, 1)).tile


@pytest.mark.parametrize("conv_pass", Pass)
@pytest.mark.parametrize("threads", [2, 16])
def test_every_thread_gets_work_unless_the_call_is_tiny(conv_pass, threads):
    for name in "resnet50.conv1", "resnet50.conv3_3x3", "resnet50.conv5_reduce":
        assert plan_of(conv_pass, LAYERS[name], threads).useful_threads(threads) == threads
    assert plan_of(conv_pass, ConvShape(1, 2, 2, 8, 8, 3, 3), threads).useful_threads(threads) == 1


@pytest.mark.parametrize("conv_pass", Pass)
def test_the_plan_for_a_huge_image_is_as_small_as_any(conv_pass):
    shape = ConvShape(1000, 16, 16, 5000, 5000, 5, 5)
    plan = fastest(direct_plans(conv_pass, shape, "generic", 1), 1)
    _, scratch, shared = host.load_build("native.conv", "generic").task(plan.task, plan.packed())
    assert 4 * (scratch + shared) < 2 * host.caches().l2_bytes
