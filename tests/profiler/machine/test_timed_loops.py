"""The C loops do the work that their timings are divided by."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest

from profile_codelet.profiler.machine import arena, probe
from profile_codelet.profiler.machine.arena import Arena
from profile_codelet.profiler.machine.native import _timed
from profile_codelet.profiler.model.machine import Cpu, ReportedCache
from profile_codelet.profiler.system.memory import MemoryLimit
from tests.support.programs import run_compiler

NATIVE = Path(_timed.__file__).parent


def test_a_growing_cycle_stays_one_random_cycle_through_every_line():
    memory, linked = Arena(1 << 16).view, 0
    for count in (1, 2, 64, 1000):
        _timed.link_cycle(memory, 64, linked, count)
        offsets, linked = [0], count
        for _ in range(count):
            offsets.append(_timed.chase_ns(memory, offsets[-1], 1)[1])
        assert offsets[-1] == 0
        assert sorted(offsets[:-1]) == list(range(0, 64 * count, 64))
    assert len(set(np.diff(offsets))) > 500


def test_a_write_covers_its_buffer_and_no_more():
    memory = Arena(1 << 14).view
    _timed.stream_ns(memory[4096:8192], 1, True)
    assert np.flatnonzero(np.frombuffer(memory, np.float32)).tolist() == list(range(1024, 2048))


@pytest.mark.parametrize(
    "call",
    [
        lambda memory: _timed.link_cycle(memory, 64, 0, 65),
        lambda memory: _timed.chase_ns(memory, 4096, 1),
        lambda memory: _timed.stream_ns(memory[8:1032], 1, False),
        lambda memory: _timed.scattered_ns(memory[:3072], 64, 0, 64),
        lambda memory: _timed.walk_ns(memory, bytes(8), -8, 2),
        lambda memory: _timed.walk_ns(memory, bytes(8), 8, 512),
        lambda memory: _timed.multiply_add_ns(1024, 1000),
    ],
)
def test_work_that_does_not_fit_is_refused(call):
    with pytest.raises(ValueError, match=r"buffer|width"):
        call(Arena(4096).view)


def test_huge_pages_are_not_claimed_when_the_kernel_gives_none(monkeypatch):
    monkeypatch.setattr(arena.mmap, "MADV_HUGEPAGE", arena.mmap.MADV_NOHUGEPAGE)
    assert not Arena(8 << 20).has_huge_pages()


@pytest.mark.parametrize(
    ("cache_mib", "spare_mib", "reach_mib"),
    [(32, 8000, 256), (105, 8000, 512), (1152, 8000, 1024), (32, 300, 128)],
)
def test_the_sweep_passes_the_last_cache_within_free_memory(
    monkeypatch, cache_mib, spare_mib, reach_mib
):
    monkeypatch.setattr(probe, "memory_limit", lambda: MemoryLimit(spare_mib << 20, ""))
    cpu = Cpu("x", "x86_64", 256, "AVX2", True, 1, (ReportedCache(3, cache_mib << 20),))
    assert probe.beyond_caches_bytes(cpu) == reach_mib << 20


@pytest.mark.parametrize("compiler", ["gcc", "clang", "aarch64-linux-gnu-gcc"])
def test_every_compiler_keeps_each_multiply_add_in_registers(compiler):
    """Four widths of 12 accumulators on x86-64, two of 24 on aarch64."""
    manifest = tomllib.loads((NATIVE / "extensions.toml").read_text())
    flags = ["-O3", *manifest["extension"][0]["flags"], "-Wall", "-Werror", "-S"]
    listings = {
        name: run_compiler(compiler, NATIVE / name, *flags)
        for name in ("arithmetic.c", "chase.c", "stream.c", "walk.c")
    }
    assert len(re.findall("fmadd|fmla", listings["arithmetic.c"])) == 48
    assert not re.search(
        r"[xyz]mm.*\(%rsp\)|\(%rsp\).*[xyz]mm|q\d+, \[sp", listings["arithmetic.c"]
    )
