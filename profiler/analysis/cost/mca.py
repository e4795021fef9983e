"""Asks llvm-mca about several loops in one call."""

import glob
import json
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Sequence
from typing import Any, NamedTuple

from profile_codelet.profiler.model.code import Architecture

PROGRAM_VARIABLE = "PROFILE_CODELET_MCA"
_TIMEOUT_S = 10
_ITERATIONS = (20, 2000)


class ScheduledInstruction(NamedTuple):
    """One instruction in llvm-mca's model. Its latency includes that of its load."""

    latency: float
    reciprocal_throughput: float
    dispatch_cycles: float
    pressure: dict[str, float]


class Simulation(NamedTuple):
    model: str
    cycles: float
    instructions: list[ScheduledInstruction]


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


def simulate(
    bodies: Sequence[Sequence[str]], architecture: Architecture, model: str | None, effort: int
) -> list[Simulation | None]:
    """A result per body, None where llvm-mca is missing or has no answer.

    `model` None is this machine's CPU. About `effort` instructions are simulated in all.
    """
    program = find_mca()
    if program is None or not bodies or (model is None and architecture != platform.machine()):
        return [None] * len(bodies)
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
        together = _run(command, bodies)
        if together is not None:
            return together
        # One instruction that it does not know fails the whole call.
        return [(_run(command, [body]) or [None])[0] for body in bodies]
    except (OSError, subprocess.TimeoutExpired):
        return [None] * len(bodies)


def _run(command: list[str], bodies: Sequence[Sequence[str]]) -> list[Simulation | None] | None:
    source = "".join(
        f"# LLVM-MCA-BEGIN {number}\n" + "\n".join(body) + "\n# LLVM-MCA-END\n"
        for number, body in enumerate(bodies)
    )
    done = subprocess.run(
        command, input=source.encode(), capture_output=True, timeout=_TIMEOUT_S, check=False
    )
    try:
        report = json.loads(done.stdout)
        regions = {region["Name"]: region for region in report["CodeRegions"]}
        return [
            _read_region(regions.get(str(number)), report["TargetInfo"], len(body))
            for number, body in enumerate(bodies)
        ]
    except (ValueError, LookupError, TypeError):  # It failed, or is older than its JSON format.
        return None


def _read_region(region: Any, target: Any, length: int) -> Simulation | None:
    # It skips a line that it cannot parse, and would then describe another loop.
    if region is None or len(region["InstructionInfoView"]["InstructionList"]) != length:
        return None
    summary = region["SummaryView"]
    instructions = [
        ScheduledInstruction(
            entry["Latency"],
            entry["RThroughput"] or 0.0,
            entry["NumMicroOpcodes"] / summary["DispatchWidth"],
            {},
        )
        for entry in region["InstructionInfoView"]["InstructionList"]
    ]
    # The units of one resource are listed one by one, and share its work evenly.
    names = [re.sub(r"\..*", "", name, flags=re.DOTALL) for name in target["Resources"]]
    for usage in region["ResourcePressureView"]["ResourcePressureInfo"]:
        if usage["InstructionIndex"] < length:
            name = names[usage["ResourceIndex"]]
            pressure = instructions[usage["InstructionIndex"]].pressure
            pressure[name] = pressure.get(name, 0.0) + usage["ResourceUsage"] / names.count(name)
    return Simulation(
        target["CPUName"], summary["TotalCycles"] / summary["Iterations"], instructions
    )
