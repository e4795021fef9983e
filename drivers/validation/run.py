"""Runs every case, and sets the two models' predictions beside the measurements."""

import sys
from collections.abc import Sequence
from dataclasses import replace

from profile_codelet.codelets.registry import all_codelets
from profile_codelet.drivers.probing import probe_and_keep
from profile_codelet.drivers.progress import progress
from profile_codelet.drivers.validation.case import Case, measure_cycles
from profile_codelet.drivers.validation.convolutions import codelet_case
from profile_codelet.drivers.validation.small_loops import small_loop_cases
from profile_codelet.profiler.machine.clock import pinned
from profile_codelet.profiler.machine.core_timings import measure_core_timings
from profile_codelet.profiler.machine.store import require_readable_machine
from profile_codelet.profiler.model.correlation import Observation
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.machine import Machine
from profile_codelet.reports.text import printable

FULL_MODEL = "full model"
GENERIC_MODEL = "full model on a generic core"
MCA_ALONE = "llvm-mca alone"
_TIMED_S = 12.0
_CORE_TIMINGS_S = 0.5


def validate_model() -> Sequence[Observation]:
    """Cycles per iteration: first the full model's rows, then those of llvm-mca alone."""
    machine = require_readable_machine() or _probe_first()
    if machine.timings is None:  # An earlier release kept the probe.
        with pinned():
            machine = replace(machine, timings=measure_core_timings(_CORE_TIMINGS_S))
    cases = small_loop_cases(machine)
    for codelet in all_codelets():
        try:
            cases.append(codelet_case(codelet, machine))
        except UserError as error:
            _tell(f"{codelet.name} is left out: {error}")
    with progress("Timing the loops", 1) as advance:
        measured = measure_cycles(cases, _TIMED_S, advance)
    if not any(case.cost.mca for case in cases):
        _tell(f"llvm-mca's figures are left out: {cases[0].cost.no_mca_reason}.")
    return observations_of(cases, measured)


def observations_of(cases: Sequence[Case], measured_cycles: Sequence[float]) -> list[Observation]:
    pairs = list(zip(cases, measured_cycles, strict=True))
    alone = [
        Observation(MCA_ALONE, case.name, cycles, case.cost.mca.cycles)
        for case, cycles in pairs
        if case.cost.mca
    ]
    build = FULL_MODEL if all(case.cost.is_measured for case in cases) else GENERIC_MODEL
    full = [Observation(build, case.name, cycles, case.predicted_cycles) for case, cycles in pairs]
    return full + alone


def _probe_first() -> Machine:
    _tell("The model needs this machine's figures, so it is probed first.")
    machine, kept = probe_and_keep()
    _tell(kept.text)
    return machine


def _tell(message: str) -> None:
    print(printable(message), file=sys.stderr)
