"""Asks llvm-mca for a second opinion on several loops, in one call."""

import glob
import json
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Sequence
from typing import Any, NamedTuple

from profile_codelet.profiler.analysis.cost.timing import DISPATCH
from profile_codelet.profiler.model.code import Architecture
from profile_codelet.profiler.model.cost import McaCost

PROGRAM_VARIABLE = "PROFILE_CODELET_MCA"
_TIMEOUT_S = 10
_OLDEST_VERSION = 13  # Its JSON has had regions since then.
_ITERATIONS = (20, 2000)


class NoAnswer(NamedTuple):
    reason: str  # A clause about llvm-mca.


def find_mca() -> str | None:
    """The program named by the variable (empty: none), else the plain name, else the newest."""
    if (chosen := os.environ.get(PROGRAM_VARIABLE)) is not None:
        return shutil.which(chosen) if chosen else None
    versions = (
        path
        for folder in os.get_exec_path()
        for path in glob.glob(os.path.join(glob.escape(folder), "llvm-mca-[0-9]*"))
        if path.rpartition("-")[2].isdigit()
    )
    return shutil.which("llvm-mca") or max(
        versions, key=lambda path: int(path.rpartition("-")[2]), default=None
    )


def why_not_found() -> str:
    """A clause, for when `find_mca` has none."""
    chosen = os.environ.get(PROGRAM_VARIABLE)
    if chosen is None:
        return "it is not installed (it comes with Debian's llvm and conda-forge's llvm-tools)"
    if chosen:
        return f"{PROGRAM_VARIABLE} names no program that can be run"
    return f"it is switched off by the empty {PROGRAM_VARIABLE}"


def simulate(
    bodies: Sequence[Sequence[str]], architecture: Architecture, model: str | None, effort: int
) -> list[McaCost | NoAnswer]:
    """A result per body.

    `model` None is this machine's CPU. About `effort` instructions are simulated in all.
    """
    program = find_mca()
    if program is None or not bodies:
        return [NoAnswer(why_not_found())] * len(bodies)
    if model is None and architecture != platform.machine():
        return [NoAnswer(f"it was not told which {architecture} CPU ran this code")] * len(bodies)
    least, most = _ITERATIONS
    iterations = min(most, max(least, effort // sum(map(len, bodies))))
    command = [
        program,
        f"-mtriple={architecture}-linux-gnu",
        f"-mcpu={model or 'native'}",
        f"-iterations={iterations}",
        "--json",
    ]
    try:
        results = _run(command, bodies)
        if results is None:
            # One instruction that it does not know fails the whole call.
            results = [(_run(command, [body]) or [None])[0] for body in bodies]
        if None not in results:
            return list(filter(None, results))
        failure = NoAnswer(_why_failed(command, model))
        return [result or failure for result in results]
    except subprocess.TimeoutExpired:
        return [NoAnswer(f"it took over {_TIMEOUT_S} s")] * len(bodies)
    except OSError as error:
        return [NoAnswer(f"it could not be run ({error.strerror})")] * len(bodies)


def _why_failed(command: list[str], model: str | None) -> str:
    """A loop that every CPU can run tells a lacking instruction from a lacking model."""
    about = _call([command[0], "--version"], "").decode(errors="replace")
    version = re.search(r"LLVM version (\d+)", about)
    if version is None:
        return "the program that was found does not answer as llvm-mca does"
    if int(version[1]) < _OLDEST_VERSION:
        return f"version {version[1]} is too old; {_OLDEST_VERSION} or later is needed"
    if plain := (_run(command, [["nop"]]) or [None])[0]:
        return (
            f"version {version[1]} is too old for an instruction of this loop, or its model "
            f"{plain.model} is of a CPU without it"
        )
    return f"version {version[1]} is too old to have a model of {model or 'this CPU'}"


def _call(command: list[str], source: str) -> bytes:
    return subprocess.run(
        command, input=source.encode(), capture_output=True, timeout=_TIMEOUT_S, check=False
    ).stdout


def _run(command: list[str], bodies: Sequence[Sequence[str]]) -> list[McaCost | None] | None:
    source = "".join(
        f"# LLVM-MCA-BEGIN {number}\n" + "\n".join(body) + "\n# LLVM-MCA-END\n"
        for number, body in enumerate(bodies)
    )
    output = _call(command, source)
    try:
        report = json.loads(output)
        regions = {region["Name"]: region for region in report["CodeRegions"]}
        return [
            _read_region(regions.get(str(number)), report["TargetInfo"], len(body))
            for number, body in enumerate(bodies)
        ]
    except (ValueError, LookupError, TypeError):  # It failed, or is older than its JSON format.
        return None


def _read_region(region: Any, target: Any, length: int) -> McaCost | None:
    # It skips a line that it cannot parse, and would then describe another loop.
    if region is None or len(region["InstructionInfoView"]["InstructionList"]) != length:
        return None
    summary = region["SummaryView"]
    # The units of one resource are listed one by one, and share its work evenly.
    names = [re.sub(r"\..*", "", name, flags=re.DOTALL) for name in target["Resources"]]
    busy_cycles = dict.fromkeys(names, 0.0)
    for usage in region["ResourcePressureView"]["ResourcePressureInfo"]:
        if usage["InstructionIndex"] < length:
            name = names[usage["ResourceIndex"]]
            busy_cycles[name] += usage["ResourceUsage"] / names.count(name)
    busy_cycles[DISPATCH] = summary["TotaluOps"] / summary["Iterations"] / summary["DispatchWidth"]
    busiest = max(busy_cycles, key=lambda name: busy_cycles[name])
    return McaCost(target["CPUName"], summary["TotalCycles"] / summary["Iterations"], busiest)
