"""The kernels with one bound each, and made-up machines to judge them on."""

from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

from profile_codelet.profiler.machine.quick import guard, team
from profile_codelet.profiler.model.ceilings import Ceilings, LevelCeiling
from profile_codelet.profiler.model.machine import Peak
from tests.support import programs

KIB, MIB = 1 << 10, 1 << 20
CEILINGS = Ceilings(
    clock_ghz=2.0,
    threads=1,
    peaks=(Peak(32, 8, 4), Peak(128, 32, 16), Peak(256, 64, 32)),
    levels=(
        LevelCeiling("L1", 32 * KIB, 128, 2, 64, 0.5),
        LevelCeiling("L2", 512 * KIB, 64, 6, 64, 1),
        LevelCeiling("L3", 16 * MIB, 32, 20, 32, 3),
        LevelCeiling("Memory", None, 8, 100, 8, 15),
    ),
)


def for_threads(threads, memory_gb_per_s):
    memory = replace(CEILINGS.levels[-1], gb_per_s=memory_gb_per_s, write_gb_per_s=memory_gb_per_s)
    levels = (*CEILINGS.levels[:-1], memory)
    return replace(CEILINGS, threads=threads, levels=levels, levels_alone=CEILINGS.levels)


def trusting_any_machine():
    """Tests run side by side, which the guard would refuse. The probe's quartiles survive it."""
    patches = ExitStack()
    patches.enter_context(patch.object(team, "check_core_share"))
    for check in ("check_core_share", "check_load", "check_scatter"):
        patches.enter_context(patch.object(guard, check))
    return patches


def kernels(*flags):
    # Branches stay branches, and each loop stays one loop.
    plain = ("-fno-if-conversion", "-fno-if-conversion2", "-fno-tree-vectorize")
    return programs.build("bounds/kernels.c", "-g", *(flags or ("-O2", *plain)))


def hottest_loop(profile, function, run=0):
    """Its row."""
    loops = (row for row in profile.rows if row.kind == "loop" and row.function == function)
    return max(loops, key=lambda row: row.runs[run].coverage_pct if row.runs[run] else -1)
