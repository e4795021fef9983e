"""What `record` adds to a run in a very large library or function, beside perf.

    python -m tests.benchmarks.large_binaries [--keep FOLDER] [--rounds N] [CASE...]

Added time is from launch to printed report, less a plain run made just before. Memory is the peak
of the largest process. Fails if a median is over its limit. The case `torch` takes PyTorch from
the interpreter that $PYTHON names, or else from this one.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tests.support.binaries import binary_at, function_named, tool
from tests.support.cli import COMMAND
from tests.support.random_programs import random_program
from tests.support.tools import FIXTURES, missing

LIBRARY_BYTES = 100 << 20
INSTRUCTIONS = 200_000
MAX_MEGABYTES = 400
MAIN = """
#include <time.h>
{}
int main(void) {{ while (clock() < CLOCKS_PER_SEC) {}; }}
"""
TORCH_SCRIPT = """
import torch
from torch import nn

torch.set_num_threads(1)
model = nn.Sequential(nn.Conv2d(3, 32, 3), nn.GELU(), nn.Conv2d(32, 64, 3), nn.MaxPool2d(2)).eval()
images = torch.randn(8, 3, 128, 128)
with torch.no_grad():
    for _ in range(25):
        model(images)
"""


def torch(folder):
    """A small network: PyTorch's library has 430 MB, 500,000 symbols and 85,000 cold parts."""
    python = os.environ.get("PYTHON", sys.executable)
    if subprocess.run([python, "-c", "import torch"], capture_output=True).returncode:
        missing(f"{python} has no PyTorch; name an interpreter that has it in $PYTHON")
    (folder / "network.py").write_text(TORCH_SCRIPT)
    return [python, folder / "network.py"]


def llvm(folder, functions=120):
    """The system's LLVM compiles a file: samples in hundreds of functions of a stripped library."""
    source, bitcode = (folder / f"random{functions}.{kind}" for kind in ("c", "bc"))
    if not bitcode.exists():
        source.write_text(random_program(1, functions))
        unoptimised = ["-O2", "-Xclang", "-disable-llvm-passes"]
        tool("clang", *unoptimised, "-emit-llvm", "-c", source, "-o", bitcode)
    return ["opt", "-O3", bitcode, "-o", os.devnull]


def llvm_long(folder):
    """Ten times as long, so that many more functions are met."""
    return llvm(folder, 1200)


def dwarf(folder):
    """A library of renamed copies of one C++ file with its DWARF. Every tenth copy runs."""
    program = folder / "dwarf"
    if not program.exists():
        flags = ["-O3", "-g", "-std=c++17", "-fPIC"]
        tool("g++", *flags, "-c", FIXTURES / "binary/containers.cpp", "-o", folder / "unit.o")
        tool(
            "objcopy", "--keep-global-symbol=main", "--remove-section=.group", "unit.o", cwd=folder
        )
        sections = binary_at(folder / "unit.o").elf.sections
        linked_bytes = sum(
            s.size for s in sections if s.name.startswith(".debug_") and "str" not in s.name
        )
        names = [f"copy{index}" for index in range(LIBRARY_BYTES // linked_bytes + 1)]
        for name in names:
            tool("objcopy", f"--redefine-sym=main={name}", "unit.o", f"{name}.o", cwd=folder)
        objects = [f"{name}.o" for name in names]
        tool("g++", "-shared", "-fuse-ld=lld", *objects, "-o", folder / "libcopies.so", cwd=folder)
        declarations = "".join(f"int {name}(int, char **);\n" for name in names[::10])
        calls = ", ".join(f'{name}(2, (char *[]){{"", "1000"}})' for name in names[::10])
        (folder / "dwarf.c").write_text(MAIN.format(declarations, calls))
        tool("gcc", "dwarf.c", folder / "libcopies.so", "-o", program, cwd=folder)
    assert (folder / "libcopies.so").stat().st_size >= LIBRARY_BYTES
    return [program]


def generated(folder, name, statement, count, frame="{}"):
    program = folder / name
    if not program.exists():
        body = frame.format("".join(statement.replace("#", str(n)) + "\n" for n in range(count)))
        function = (
            f"unsigned x = 1;\nvoid giant(void) {{\nfor (int i = 0; i < 50; i++) {{\n{body}}}\n}}"
        )
        (folder / f"{name}.c").write_text(MAIN.format(function, "giant()"))
        tool("clang", "-O0", "-g", f"{name}.c", "-o", program, cwd=folder)
        (span,) = function_named(program, "giant").ranges
        assert len(binary_at(program).instruction_starts(span)) >= INSTRUCTIONS
    return [program]


def straight(folder):
    """One loop without a branch."""
    return generated(folder, "straight", "x = x * x + #;", INSTRUCTIONS // 4)


def loops(folder):
    """Loops one after another."""
    statement = "for (int j = 0; j < 9; j++) x = x * x + #;"
    return generated(folder, "loops", statement, INSTRUCTIONS // 11)


def switch(folder):
    """One jump table."""
    count = INSTRUCTIONS // 5
    frame = f"switch (x % {count}) {{{{\n{{}}}}}}\n"
    return generated(folder, "switch", "case #: x = x * 69069 + 2 * # + i; break;", count, frame)


CASES = {
    case.__name__: (case, limit_s)
    for limit_s, cases in (
        (2, [torch]),
        (3, [llvm, llvm_long, dwarf]),
        (10, [straight, loops, switch]),
    )
    for case in cases
}
"""How to make each case's command, and the most seconds that may be added to it."""


def cost(commands, folder):
    """The seconds that the commands take one after another, and their peak megabytes."""
    started_s, megabytes = time.perf_counter(), 0
    with open(folder / "log", "w+") as log:
        for command in commands:
            process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            assert process.returncode == 0, (folder / "log").read_text()
            megabytes = max(megabytes, usage.ru_maxrss * 1024 / 1e6)
    return time.perf_counter() - started_s, megabytes


def measure(program, folder, rounds):
    """Median seconds and megabytes. A profiler's seconds are those that it adds."""
    ways = {"plain": [program], "record": [[*COMMAND, "record", "--", *program]]}
    if shutil.which("perf"):
        sampling = ["perf", "record", "-N", "-F", "997", "--", *program]
        ways["perf"] = [sampling, ["perf", "report", "--stdio"]]
    runs = {name: [] for name in ways}
    for _ in range(rounds):
        for name, commands in ways.items():
            seconds, megabytes = cost(commands, folder)
            plain_s = 0 if name == "plain" else runs["plain"][-1][0]
            runs[name].append((seconds - plain_s, megabytes))
    return {name: tuple(map(statistics.median, zip(*runs[name], strict=True))) for name in ways}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="build the programs there, once"
    )
    parser.add_argument("--rounds", type=int, default=3, help="0 only builds")
    args, missed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        # An installed package is compiled once, not on every run.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        folder = Path(args.keep or scratch).resolve()
        folder.mkdir(exist_ok=True)
        for name in args.cases or CASES:
            make, limit_s = CASES[name]
            try:
                program = make(folder)
            except pytest.skip.Exception as skipped:
                print(f"{name:9} skipped: {skipped}")
                continue
            if args.rounds:
                results = measure(program, folder, args.rounds)
                figures = (f"{way} {s:5.2f} s {mb:4.0f} MB" for way, (s, mb) in results.items())
                print(f"{name:9}", "   ".join(figures), flush=True)
                added_s, megabytes = results["record"]
                limit_megabytes = max(MAX_MEGABYTES, 1.1 * results["plain"][1])
                missed |= added_s > limit_s or megabytes > limit_megabytes
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
