"""From the samples of an emulated run to its loops' work. An instruction takes a microsecond."""

import functools
import random
import struct
from collections import defaultdict
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import pytest

from profile_codelet.profiler.analysis.codemap.mapping import map_code
from profile_codelet.profiler.analysis.work.measure import with_work
from profile_codelet.profiler.model.profile import Subject, Trace
from profile_codelet.profiler.model.recording import Frame, SampleGroup
from profile_codelet.profiler.model.states import Burst, ThreadStates
from tests.support.binaries import capture_of
from tests.support.emulated_runs import FREE_MEMORY, EmulatedProgram, Toolchain

TOOLCHAINS = [
    Toolchain("aarch64", "gcc", "-O3"),
    Toolchain("aarch64", "clang", "-O3"),
    Toolchain("aarch64", "gcc", "-O3", sve_bytes=32),
    Toolchain("aarch64", "clang", "-O3", sve_bytes=64),
    Toolchain("x86_64", "gcc", "-O3"),
    Toolchain("x86_64", "clang", "-O3"),
]
INSTRUCTION_S, SAMPLES = 1e-6, 400
X, Y, ROWS = (FREE_MEMORY + (n << 19) for n in range(3))
# Whole vectors, since the lanes that a predicate turns off count as work too.
ROW_LENGTHS = [16 * length for length in random.Random(0).choices(range(2, 6), k=200)]


class Nest(NamedTuple):
    kernel: str
    n: int
    m: int
    depth: int  # Within the function that does the arithmetic.
    flops: int
    tolerance: float = 0.03


NESTS = [
    Nest("sweeps", 1024, 50, depth=2, flops=2 * 1024 * 50),
    # With a remainder after the vectors, which has gcc go round another loop.
    Nest("sweeps", 63, 1000, depth=2, flops=2 * 63 * 1000),
    Nest("stencil", 64, 10, depth=3, flops=4 * 64 * 64 * 10),
    Nest("triangle", 600, 400, depth=2, flops=2 * sum(range(400, 600))),
    # The mean of varying trips is itself estimated from the samples.
    Nest("sparse_product", 200, 5, depth=3, flops=2 * sum(ROW_LENGTHS) * 5, tolerance=0.15),
    Nest("short_calls", 64, 1000, depth=1, flops=64 * 1000),
]


@functools.cache
def nests_program(toolchain):
    program = EmulatedProgram(toolchain, "induction/nests.c")
    program.write(ROWS, struct.pack(f"<{len(ROW_LENGTHS) + 1}i", 0, *accumulate(ROW_LENGTHS)))
    return program


def sampled_states(program, mean_gap):
    generator, states, time_s = random.Random(0), [], 0.0
    while True:
        gap = generator.randint(mean_gap // 2, 3 * mean_gap // 2)
        program.run(gap)
        if program.address is None:
            return ThreadStates(tuple(program.sites), (Burst(0, 1, tuple(states), True, True),))
        time_s += gap * INSTRUCTION_S
        states.append(program.sample(time_s, gap * INSTRUCTION_S))


def measured_trace(program, states):
    (burst,) = states.bursts
    weights_s = defaultdict(list)
    for state in burst.states:
        weights_s[states.sites[state.frames[0].site]].append(state.weight_s)
    capture, wall_s = capture_of((program.path, 0)), burst.states[-1].time_s
    recording = replace(
        capture.recording,
        frequency_hz=len(burst.states) / wall_s,
        wall_s=wall_s,
        slice_s=wall_s,
        serial_s=(wall_s,),
        frames=tuple(Frame(*site) for site in weights_s),
        samples=tuple(
            SampleGroup(0, 0, frame, len(it), sum(it), sum(it))
            for frame, it in enumerate(weights_s.values())
        ),
    )
    binaries = {}
    code = map_code(replace(capture, recording=recording), False, None, binaries)
    binaries[0].isa = program.processor.isa  # It knows the length of the vectors.
    return with_work(Trace(Subject("nests", "host", "emulator"), recording, code), states, binaries)


@pytest.mark.parametrize("nest", NESTS, ids=lambda nest: f"{nest.kernel} {nest.n}")
@pytest.mark.parametrize("toolchain", TOOLCHAINS, ids=str)
def test_work_is_that_of_the_emulation(toolchain, nest):
    program, call = nests_program(toolchain), (nest.kernel, nest.n, nest.m, X, Y, ROWS)
    program.start(*call)
    truth = program.count_to_end()
    program.start(*call)
    trace = measured_trace(program, sampled_states(program, truth.instructions // SAMPLES))

    assert trace.code.warnings == ()
    flops = sum(count.flops or 0 for count in trace.recording.work)
    assert flops == pytest.approx(nest.flops, rel=nest.tolerance)
    hot_loops = {
        trace.code.places[count.frame].address: count
        for count in trace.recording.work
        if count.body and count.hits > SAMPLES / 2
    }
    assert len(hot_loops) >= nest.depth
    for header, count in hot_loops.items():
        iterations, entries = truth.iterations[header], truth.entries[header]
        assert count.iterations == pytest.approx(iterations, rel=nest.tolerance)
        if count.trips is None and nest.kernel == "sparse_product":
            assert "vary too widely" in count.unknown  # Unrolled, its rows don't join up.
        elif iterations > 1:  # gcc may wrap a nest in a loop that it takes only for other sizes.
            assert count.trips == pytest.approx(iterations / entries, rel=nest.tolerance)
