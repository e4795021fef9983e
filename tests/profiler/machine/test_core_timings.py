"""The loops that time instructions, and what is made of their times."""

import json
import platform
import subprocess
from dataclasses import replace
from itertools import combinations, permutations
from pathlib import Path

import pytest

from profile_codelet.profiler.analysis.cost.loop import LoopBody, decode_hot_path
from profile_codelet.profiler.binary.binary import open_binary
from profile_codelet.profiler.machine import operation_loops, store
from profile_codelet.profiler.machine.core_timings import measure_core_timings, timings_from
from profile_codelet.profiler.machine.native import _timed
from profile_codelet.profiler.machine.operation_loops import LoopCycles, OperationLoop
from profile_codelet.profiler.machine.shared_units import Mix, infer_units
from profile_codelet.profiler.model.machine import Level, Machine, Peak
from profile_codelet.profiler.model.recording import ModuleImage
from profile_codelet.profiler.system.cpu import describe_cpu
from profile_codelet.reports.documents.core_timings import timing_blocks
from tests.support.core_timings import TIMINGS, ceilings_with
from tests.support.programs import build
from tests.support.tools import require, require_decoder

NATIVE = Path(_timed.__file__).parent
COMPILERS = {"x86_64": "x86_64-linux-gnu-gcc", "aarch64": "aarch64-linux-gnu-gcc"}
VECTOR_KINDS = {"add", "multiply", "divide", "sqrt", "min_max", "convert", "resize", "shuffle"}
VECTOR_KINDS |= {"vector_integer", "vector_multiply", "logic"}


def listed_loops(compiler, *emulator):
    """The program, and for each loop whether it has run. A loop's number is its address."""
    sources = (NATIVE / "operations.c", f"-I{NATIVE}")
    flags = ("-O1", "-Wall", "-Werror", "-static")
    program = build("probe/run_operations.c", *sources, *flags, compiler=compiler)
    command = [require(emulator[0]), *emulator[1:], program] if emulator else [program]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    return program, {OperationLoop(*facts): ran for ran, *facts in map(json.loads, lines)}


def test_this_core_s_timings_are_those_of_a_core():
    timings = measure_core_timings()
    assert timings.architecture == platform.machine()
    scalar = {(it.kind, it.element_bits): it for it in timings.instructions if not it.vector_bits}
    add, divide = scalar["add", 64], scalar["divide", 64]
    assert add.issue_cycles < add.latency_cycles < divide.latency_cycles < 60
    assert divide.issue_cycles > add.issue_cycles
    assert 1 < timings.dispatch_per_cycle < 17
    assert 4 < timings.mispredict_cycles < 100
    assert max(it.vector_bits for it in timings.instructions) <= describe_cpu().vector_bits


def test_a_clock_that_stands_still_gives_no_timings(monkeypatch):
    for name in ("operations_ns", "cycle_ns", "branch_ns"):
        monkeypatch.setattr(operation_loops._timed, name, lambda *_: 0.0)
    assert measure_core_timings(0.001) is None


@pytest.mark.parametrize(("index", "rounds"), [(-1, 1), (10**6, 1), (None, 0), (None, 4097)])
def test_a_loop_that_is_not_there_or_too_long_is_refused(index, rounds):
    with pytest.raises(ValueError, match="no such loop"):
        _timed.operations_ns(index or _timed.operation_loops()[0][0], rounds)


@pytest.mark.parametrize(
    ("compiler", "emulator", "widest", "has_fma"),
    [
        (COMPILERS["aarch64"], ["qemu-aarch64", "-cpu", "cortex-a53"], 128, True),
        (COMPILERS["x86_64"], ["qemu-x86_64", "-cpu", "core2duo"], 128, False),
    ],
)
def test_other_cpus_run_all_the_loops_that_the_timings_need(compiler, emulator, widest, has_fma):
    _, loops = listed_loops(compiler, *emulator)
    cycles = {loop: 2.0 * (loop.own_count + loop.other_count) for loop in loops if loops[loop]}
    timings = timings_from(LoopCycles(cycles, 15), "any")
    assert timings.is_sound
    assert max(it.vector_bits for it in timings.instructions) == widest
    assert {it.kind for it in timings.instructions if it.vector_bits == widest} > VECTOR_KINDS
    assert any(it.kind == "fma" for it in timings.instructions) == has_fma


def test_clang_builds_the_same_loops():
    compilers = (COMPILERS[platform.machine()], "clang")
    by_gcc, by_clang = (listed_loops(compiler)[1] for compiler in compilers)
    assert {loop[1:] for loop in by_gcc} == {loop[1:] for loop in by_clang}


@pytest.mark.parametrize("architecture", COMPILERS)
def test_loops_hold_what_they_claim_as_the_model_reads_it(architecture):
    """Also those for AVX-512, whether or not this CPU can run them."""
    require_decoder(architecture)
    program, loops = listed_loops(COMPILERS[architecture], f"qemu-{architecture}")
    binary = open_binary(ModuleImage(str(program), str(program)))
    kinds = {*VECTOR_KINDS, "fma", "permute", "gather", "shift", "integer_divide"}
    claims = [loop for loop in loops if loop.measure == "throughput" and loop.kind in kinds]
    assert max(loop.vector_bits for loop in claims) == (512 if architecture == "x86_64" else 128)
    for claim in claims:
        function = binary.function_at(claim.number)
        (loop,) = function.loops
        path = decode_hot_path(LoopBody(list(binary.listing(function, loop.ranges))), architecture)
        own = [it for it in path if (it.variant or it.kind) == claim.kind]
        if claim.kind == "vector_multiply" and not own:
            continue  # SSE2 has only one that widens, which is timed as a multiply.
        assert len(own) == claim.own_count, claim
        assert {it.vector_bits for it in own} == {claim.vector_bits}, claim
        assert claim.element_bits in (0, own[0].element_bits), claim


@pytest.mark.parametrize(
    "ports",
    [
        {"fma": "01", "multiply": "01", "add": "01", "shuffle": "5", "logic": "015", "store": "4"},
        {"fma": "01", "multiply": "01", "add": "15", "shuffle": "15", "logic": "015"},
        {"fma": "01", "add": "23", "shuffle": "12", "convert": "3", "logic": "0123", "store": "2"},
        {"fma": "0123", "add": "0123", "convert": "02", "store": "45"},
    ],
)
def test_shared_units_are_found_from_mixes(ports):
    issue = {kind: 1 / len(own) for kind, own in ports.items()}

    def cycles(first, count, second):
        both = len({*ports[first], *ports[second]})
        return max(count * issue[first], issue[second], (count + 1) / min(both, 6))

    mixes = [
        Mix(first, count, second, 1, 1.03 * cycles(first, count, second))
        for first, second in permutations(ports, 2)
        for count in (1, 2)
    ]
    units = infer_units(issue, mixes, dispatch_per_cycle=6)
    for first, second in combinations(ports, 2):
        if len(ports[first]) == len(ports[second]) or {first, second} == {"fma", "shuffle"}:
            shared = len(set(ports[first]) & set(ports[second]))
            assert len(set(units[first]) & set(units[second])) == shared, (first, second)


@pytest.mark.parametrize(
    "change",
    [
        {"dispatch_per_cycle": 0},
        {"window_instructions": 1e12},
        {"mispredict_cycles": float("nan")},
        {"instructions": ()},
        {"instructions": (replace(TIMINGS.instructions[0], issue_cycles=-1),)},
        {"instructions": (replace(TIMINGS.instructions[0], units=(99,)),)},
    ],
)
def test_impossible_timings_make_ceilings_unsound(change):
    assert ceilings_with(TIMINGS).is_sound
    assert not ceilings_with(replace(TIMINGS, **change)).is_sound


def test_a_kept_probe_keeps_sound_timings_and_loses_only_damaged_ones():
    memory = Level("Memory", None, 300, 100, 8, 4, 20)
    machine = Machine(describe_cpu(), 3, (memory,), (Peak(32, 12, 4),), timings=TIMINGS)
    store.save_machine(machine)
    assert store.load_machine() == machine
    store.save_machine(replace(machine, timings=replace(TIMINGS, loop_cycles=0)))
    assert store.load_machine() == replace(machine, timings=None)


def test_the_table_has_a_row_for_every_kind_that_is_timed():
    timings = measure_core_timings(0.01)
    table, _ = timing_blocks(timings)
    labels = {row[0].removesuffix(", 32-bit").removesuffix(", 64-bit") for row in table.rows}
    assert len(labels) == len({it.kind for it in timings.instructions})
