"""The cost model on loops as programs have them, built as users build them, with data in L1."""

import ctypes
import math
import statistics
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from profile_codelet.drivers.validation.case import Case, measure_cycles
from profile_codelet.profiler.analysis.cost.loop import LoopBody, analyse_loops
from profile_codelet.profiler.binary.binary import open_binary
from profile_codelet.profiler.machine.ceilings import ceilings_of
from profile_codelet.profiler.machine.probe import probe_machine
from profile_codelet.profiler.model.recording import ModuleImage
from tests.support.programs import run_compiler

SOURCES = sorted(Path(__file__).with_name("model_loops").glob("*.c"))
COLUMNS = ("measured timings", "generic core", "llvm-mca alone")
BUILDS = {"-O2": ["-O2"], "native": ["-O3", "-march=native"]}
ITEMS, CALLS = 768, 100
ROOM = ITEMS + 40  # The arrays then lie at different places in their pages.


def step_bytes(cost):
    return max((abs(stream.stride_bytes or 0) for stream in cost.streams), default=0)


def arrays(element_bits):
    """All in L1. Integer loops take the floats' bits."""
    random = np.random.default_rng(0)
    dtype = np.float64 if element_bits == 64 else np.float32
    data = np.zeros(4 * 8 * ROOM + 64, np.uint8)
    parts = np.split(data[-data.ctypes.data % 64 :][: 4 * 8 * ROOM], 4)
    for part in parts[:3]:
        part.view(dtype)[:] = random.uniform(0.5, 1, len(part.view(dtype)))
    parts[3].view(np.int32)[:ITEMS] = random.permutation(ITEMS)
    return [part.ctypes.data_as(ctypes.c_void_p) for part in parts]


def cases_of(build, path, ceilings):
    """Each function's main loop, and its cycles for each of COLUMNS."""
    binary, library = open_binary(ModuleImage(path, path)), ctypes.CDLL(path)
    for function in binary.functions():
        name, _, item_bytes = function.name.rpartition("_")
        if not item_bytes.isdigit():
            continue
        loops = [it for it in function.all_loops() if not it.children]
        bodies = [LoopBody(list(binary.listing(function, it.ranges)), it.header) for it in loops]
        cost, generic = (
            max(analyse_loops(bodies, binary.elf.architecture, **options), key=step_bytes)
            for options in ({"ceilings": ceilings, "effort": 200_000}, {"with_mca": False})
        )
        trips = CALLS * ITEMS * int(item_bytes) / step_bytes(cost)
        counts = map(ctypes.c_long, (CALLS, ITEMS))
        data = arrays(min(cost.mix.element_bits, 8 * int(item_bytes)))
        run = partial(library.repeat, library[function.name], *counts, *data)
        estimates = (cost.cycles, generic.cycles, cost.mca.cycles if cost.mca else math.nan)
        yield Case(f"{name} {build}", cost, cost.cycles, trips, run, run), estimates


def report(source, ceilings):
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for build, flags in BUILDS.items():
            path = Path(folder, f"{build}.so")
            run_compiler("gcc", source, *flags, "-fno-math-errno", "-shared", "-fPIC", output=path)
            found += cases_of(build, str(path), ceilings)
    measured = measure_cycles([case for case, _ in found], 4.0, lambda share: None)
    print(f"{source.name:26}{'hardware':>10}" + "".join(f"{name:>20}" for name in COLUMNS))
    errors = []
    for (case, estimates), cycles in zip(found, measured, strict=True):
        errors.append([100 * (estimate / cycles - 1) for estimate in estimates])
        pairs = zip(estimates, errors[-1], strict=True)
        cells = "".join(f"{estimate:11.2f}{error:+8.1f}%" for estimate, error in pairs)
        print(f"{case.name:26}{cycles:10.2f}{cells}  {case.cost.limit}")
    for name, column in zip(COLUMNS, np.abs(errors).T, strict=True):
        print(f"{name}: mean error {column.mean():.1f}%, median {statistics.median(column):.1f}%")


def main():
    ceilings = ceilings_of(probe_machine(3.0))
    for source in SOURCES:
        report(source, ceilings)


if __name__ == "__main__":
    main()
