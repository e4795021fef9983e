"""The latencies and throughputs of this core's instructions, from the timings of small loops."""

import platform
from collections.abc import Mapping

from profile_codelet.profiler.machine.operation_loops import (
    LoopCycles,
    OperationLoop,
    OperationTimer,
)
from profile_codelet.profiler.machine.shared_units import Mix, infer_units
from profile_codelet.profiler.model.timings import CoreTimings, InstructionTiming

QUICK_S = 0.06
_WHOLE_CORE_KINDS = ("dispatch", "loop", "taken_branch", "window")
_MOST_FETCHED = 16
_ROUNDING_SHARE = 0.06
_LEAST_MISPREDICT_CYCLES = 1.0

_Form = tuple[str, int, int]
"""A kind, its element's bits and its vector's."""


def measure_core_timings(seconds: float = QUICK_S) -> CoreTimings | None:
    """On the calling thread's core."""
    timer = OperationTimer()
    timer.run(seconds)
    return checked_timings(timer.cycles())


def checked_timings(measured: LoopCycles) -> CoreTimings | None:
    """None where the system's clock was too coarse for them."""
    timings = timings_from(measured, platform.machine())
    # The clock is counted in integer adds, so any other latency for them shows a bad measurement.
    add = next(it for it in timings.instructions if it.kind == "integer")
    return timings if timings.is_sound and 0.7 < (add.latency_cycles or 0) < 1.5 else None


def timings_from(measured: LoopCycles, architecture: str) -> CoreTimings:
    rounds = measured.per_round
    latencies = _latencies(rounds)
    issues = {
        _form(loop): _rounded(cycles / loop.own_count)
        for loop, cycles in rounds.items()
        if loop.measure == "throughput"
    }
    dispatch_cycles, loop_cycles, taken_cycles, _ = (
        next(cycles for form, cycles in issues.items() if form[0] == kind)
        for kind in _WHOLE_CORE_KINDS
    )
    forms = sorted(form for form in {*latencies, *issues} if form[0] not in _WHOLE_CORE_KINDS)
    # Where one kind alone goes faster than the loop made to fill every slot, that shows the width.
    dispatch_per_cycle = 1 / min(dispatch_cycles, *issues.values())
    units = _units(rounds, issues, dispatch_per_cycle)
    instructions = (
        InstructionTiming(
            *form, latencies.get(form), issues.get(form), units.get((form[0], form[2]), ())
        )
        for form in forms
    )
    return CoreTimings(
        architecture,
        tuple(instructions),
        dispatch_per_cycle,
        _accesses_per_cycle(rounds),
        loop_cycles,
        taken_cycles,
        max(_LEAST_MISPREDICT_CYCLES, round(measured.mispredict, 1)),
        _window_instructions(rounds, latencies),
        _fetch_instructions(rounds, loop_cycles, dispatch_per_cycle),
    )


def _form(loop: OperationLoop) -> _Form:
    return loop.kind, loop.element_bits, loop.vector_bits


def _rounded(cycles: float) -> float:
    """Cores work in whole cycles and whole units. A little more is the timing loop's own branch."""
    exact = round(cycles) if cycles >= 1 else 1 / round(1 / cycles)
    is_near = abs(cycles - exact) <= _ROUNDING_SHARE * min(exact, 3)
    return float(exact) if is_near else round(cycles, 2)


def _latencies(rounds: Mapping[OperationLoop, float]) -> dict[_Form, float]:
    chains = {loop: it / loop.own_count for loop, it in rounds.items() if loop.measure == "latency"}
    found = {_form(loop): _rounded(cycles) for loop, cycles in chains.items()}
    for loop in chains:
        if loop.other:
            helper = (loop.other, loop.element_bits, loop.vector_bits)
            helper_cycles = found.get(helper) or found[loop.other, 0, loop.vector_bits]
            found[_form(loop)] = max(0.0, round(found[_form(loop)] - helper_cycles, 2))
    return found


def _units(
    rounds: Mapping[OperationLoop, float], issues: Mapping[_Form, float], dispatch_per_cycle: float
) -> dict[tuple[str, int], tuple[int, ...]]:
    """By kind and vector width."""
    found = {}
    for bits in {loop.vector_bits for loop in rounds} - {0}:
        mixes = [
            Mix(loop.kind, loop.own_count, loop.other, loop.other_count, cycles)
            for loop, cycles in rounds.items()
            if loop.measure == "mix" and loop.other and loop.vector_bits == bits
        ]
        alone = {
            kind: cycles
            for (kind, element_bits, vector_bits), cycles in sorted(issues.items())
            if vector_bits == bits and element_bits <= 32
        }
        for kind, units in infer_units(alone, mixes, dispatch_per_cycle).items():
            found[kind, bits] = units
    return found


def _accesses_per_cycle(rounds: Mapping[OperationLoop, float]) -> float:
    least_cycles = min(
        cycles / (loop.own_count + loop.other_count)
        for loop, cycles in rounds.items()
        if loop.kind in ("integer_load", "integer_store") and loop.measure != "latency"
    )
    return 1 / _rounded(least_cycles)


def _fetch_instructions(
    rounds: Mapping[OperationLoop, float], loop_cycles: float, dispatch_per_cycle: float
) -> float | None:
    """A loop across two blocks takes a cycle for each, and a third once the first is too full."""
    splits = sorted((it.own_count, rounds[it]) for it in rounds if it.measure == "split")
    (_, least_cycles), *longer = splits
    if least_cycles < loop_cycles + 0.5:
        return None
    for count, cycles in longer:
        if cycles > max(least_cycles, count / dispatch_per_cycle) + 0.5:
            return float(count - 2)  # Less the branch, and the one that did not fit.
    return float(_MOST_FETCHED)


def _window_instructions(
    rounds: Mapping[OperationLoop, float], latencies: Mapping[_Form, float]
) -> float:
    """A chain starts when those before it leave room, so the window is what is left of them."""
    loop, cycles = next(item for item in rounds.items() if item[0].kind == "window")
    latency = latencies["multiply", loop.element_bits, loop.vector_bits]
    links_apart = max(1.0, cycles / latency)
    left = (loop.own_count - age * links_apart for age in range(1, loop.own_count))
    return float(max(1, round(sum(links for links in left if links > 0))))
