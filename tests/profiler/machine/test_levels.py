import numpy as np
import pytest

from profile_codelet.profiler.machine.levels import infer_levels
from profile_codelet.profiler.machine.logs.columns import Hints
from profile_codelet.profiler.machine.logs.reader import read_log
from profile_codelet.profiler.machine.working_sets import working_sets
from profile_codelet.profiler.model.machine import Curve
from tests.support.tools import FIXTURES, shared_data

KIB, MIB = 1 << 10, 1 << 20
SIZES = working_sets(512 * MIB)
POWERS_OF_TWO = [1 << n for n in range(12, 30)]
HIERARCHIES = {
    "server": ([32 * KIB, 1 * MIB, 32 * MIB], [4, 14, 70, 300]),
    "laptop": ([48 * KIB, 1280 * KIB, 12 * MIB], [5, 15, 55, 380]),
    "two caches": ([64 * KIB, 8 * MIB], [5, 40, 260]),
    "four caches": ([32 * KIB, 256 * KIB, 6 * MIB, 64 * MIB], [4, 12, 36, 110, 260]),
}


def latency(size, capacities, latencies, policy):
    """A cyclic walk thrashes LRU at once; under random replacement the hits fade."""
    total = latencies[0]
    for capacity, step in zip(capacities, np.diff(latencies), strict=True):
        if size > capacity:
            total += step * (1 if policy == "lru" else 1 - (capacity / size) ** 2)
    return total


def levels_of(sizes, latencies):
    return infer_levels(Curve(tuple(sizes), tuple(latencies), "cycles"))


def levels_in(path):
    plateaus = infer_levels(read_log(path, Hints()).curve).plateaus
    return [each.size_bytes for each in plateaus], [each.latency for each in plateaus]


@pytest.mark.parametrize("policy", ["lru", "random"])
@pytest.mark.parametrize("name", HIERARCHIES)
def test_levels_of_a_simulated_hierarchy(name, policy):
    capacities, latencies = HIERARCHIES[name]
    found = levels_of(SIZES, [latency(size, capacities, latencies, policy) for size in SIZES])
    assert [each.size_bytes for each in found.plateaus] == [*capacities, None]
    assert [each.latency for each in found.plateaus] == pytest.approx(latencies, rel=0.04)
    assert found.plateaus[-1].name == "Memory"
    assert not found.warnings


@pytest.mark.parametrize("seed", range(20))
def test_noise_and_glitches_change_no_level(seed):
    capacities, latencies = HIERARCHIES["laptop"]
    random = np.random.default_rng(seed)
    curve = np.array([latency(size, capacities, latencies, "random") for size in SIZES])
    curve *= 1 + np.abs(random.normal(0, 0.04, len(SIZES)))
    curve[random.choice(range(2, len(SIZES) - 2, 4), 4, replace=False)] *= (3, 5, 2, 0.1)
    found = levels_of(SIZES, curve).plateaus
    assert [each.size_bytes for each in found[:-1]] == pytest.approx(capacities, rel=0.25)
    assert [each.latency for each in found] == pytest.approx(latencies, rel=0.12)


def test_powers_of_two_are_enough():
    capacities, latencies = HIERARCHIES["server"]
    curve = [latency(size, capacities, latencies, "lru") for size in POWERS_OF_TWO]
    assert [each.size_bytes for each in levels_of(POWERS_OF_TWO, curve).plateaus[:-1]] == capacities


def test_the_reach_of_a_tlb_is_not_a_level():
    capacities, latencies = HIERARCHIES["server"]
    curve = [
        latency(size, capacities, latencies, "lru")
        + latency(size, [256 * KIB, 8 * MIB, 128 * MIB], [0, 5, 25, 110], "random")
        for size in SIZES
    ]
    caches = levels_of(SIZES, curve).plateaus[:-1]
    assert [each.size_bytes for each in caches] == pytest.approx(capacities, rel=0.13)


@pytest.mark.parametrize("seed", range(5))
def test_a_cache_whose_sets_are_filled_by_small_pages_at_random(seed):
    """512 KiB of 8 ways has 16 colours of pages. As in the sweep, the best placement counts."""
    random = np.random.default_rng(seed)

    def miss_share(size):
        pages = random.multinomial(size // (4 * KIB), [1 / 16] * 16, size=200)
        return (pages * (pages > 8)).sum(axis=1).min() / (size // (4 * KIB))

    others = [32 * KIB, 32 * MIB], [4, 12, 400]
    curve = [latency(size, *others, "lru") + 36 * miss_share(size) for size in SIZES]
    assert levels_of(SIZES, curve).plateaus[1].size_bytes == pytest.approx(512 * KIB, rel=0.2)


def test_a_gradual_rise_in_a_virtual_machine_is_not_cut_short():
    sizes, _ = levels_in(FIXTURES / "probe" / "sweep-zen3-gradual.csv")
    assert sizes[1] == pytest.approx(512 * KIB, rel=0.15)


def test_a_curve_cut_off_on_a_rise_says_so():
    sizes = working_sets(40 * MIB)
    found = levels_of(sizes, [latency(size, *HIERARCHIES["server"], "random") for size in sizes])
    assert [each.size_bytes for each in found.plateaus] == [32 * KIB, MIB, 32 * MIB, None]
    assert "lower bound" in found.warnings[0]


def test_a_flat_curve_is_not_called_memory():
    found = levels_of(SIZES[:20], [4.0] * 20)
    assert [(each.name, each.latency) for each in found.plateaus] == [("Only level", 4.0)]
    assert "one level only" in found.warnings[0]


@pytest.mark.parametrize("seed", range(30))
def test_any_curve_gets_ordered_levels(seed):
    random = np.random.default_rng(seed)
    count = random.integers(5, 60)
    sizes = np.cumsum(np.exp(random.uniform(0, 20, count)).astype(int) + 1).tolist()
    found = levels_of(sizes, np.exp(np.cumsum(random.normal(0.1, 0.4, count)))).plateaus
    caches = [each.size_bytes for each in found[:-1]]
    assert caches == sorted(set(caches))
    assert found[-1].size_bytes is None


def test_rtx_5080():
    sizes, latencies = levels_in(shared_data("latency-sweep-rtx5080.txt"))
    assert sizes == [88 * KIB, pytest.approx(56 * MIB, rel=0.1), None]
    assert latencies == pytest.approx([43, 365, 920], rel=0.005)


def test_zen_3_in_a_virtual_machine():
    sizes, latencies = levels_in(FIXTURES / "probe" / "sweep-zen3.csv")
    assert len(sizes) == 4
    assert sizes[:2] == pytest.approx([32 * KIB, 512 * KIB], rel=0.15)
    assert latencies[:2] == pytest.approx([4, 12], rel=0.02)


@pytest.mark.parametrize("name", ["sweep-zen3-crowded.csv", "sweep-zen3-starved.csv"])
def test_a_last_cache_that_neighbours_nearly_fill_is_neither_lost_nor_doubled(name):
    sizes, latencies = levels_in(FIXTURES / "probe" / name)
    assert len(sizes) == 4
    assert sizes[1] == pytest.approx(512 * KIB, rel=0.35)
    assert latencies[:3] == pytest.approx([4, 12, 42], rel=0.1)


def test_h200():
    sizes, latencies = levels_in(FIXTURES / "probe" / "sweep-h200.csv")
    assert sizes == [208 * KIB, 24 * MIB, None]
    assert latencies == pytest.approx([32, 280, 656], rel=0.01)


def test_lmbench_on_a_noisy_machine():
    sizes, latencies_ns = levels_in(FIXTURES / "probe" / "lat_mem_rd-zen3.txt")
    assert (sizes[0], sizes[2:]) == (24 * KIB, [3 * MIB, None])
    assert latencies_ns == pytest.approx([1.47, 4.4, 20, 230], rel=0.06)
