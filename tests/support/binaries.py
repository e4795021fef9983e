"""Shorthands for the tests of loop recovery."""

import os
import re
import subprocess
import time

from profile_codelet.profiler.binary.binary import open_binary
from profile_codelet.profiler.model.recording import (
    Capture,
    Frame,
    Module,
    ModuleImage,
    Recording,
    SampleGroup,
    Thread,
)
from profile_codelet.profiler.objfile.elf import PT_LOAD
from tests.support.tools import FIXTURES, require


def tool(program, *arguments, **options):
    command = [require(program), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def binary_at(path):
    return open_binary(ModuleImage(str(path), str(path)))


def functions_of(path):
    return {function.name: function for function in binary_at(path).functions()}


def function_named(path, symbol):
    """Found by address, so that nothing else in a large binary is analysed."""
    return binary_at(path).function_at(symbol_addresses(path)[symbol])


def symbol_addresses(path):
    rows = (line.split(maxsplit=2) for line in tool("llvm-nm", "--defined-only", path).splitlines())
    return {name: int(address, 16) for address, _, name in rows}


def nest(loops):
    """The loops' lines as nested pairs: `[(10, [(11, [])])]`."""
    return [(loop.source and loop.source.line, nest(loop.children)) for loop in loops]


def shape(loops):
    return [(loop.header, loop.ranges, shape(loop.children)) for loop in loops]


def loop_holding(function, address):
    holders = (
        loop
        for loop in function.all_loops()
        if any(start <= address < end for start, end in loop.ranges)
    )
    return next(holders, None)


def marked_lines(fixture):
    """The numbers of a fixture's lines that end in a comment `loop: NAME`."""
    lines = (FIXTURES / fixture).read_text().splitlines()
    marks = (re.search(r"loop: (\w+)", line) for line in lines)
    return {mark[1]: number for number, mark in enumerate(marks, 1) if mark}


def file_offset(path, address):
    segments = binary_at(path).elf.segments
    return next(
        address - segment.address + segment.offset
        for segment in segments
        if segment.type == PT_LOAD and 0 <= address - segment.address < segment.size
    )


def capture_of(*places):
    """A recording made just now, with one second at each (path, file offset)."""
    paths = list(dict.fromkeys(str(path) for path, _ in places))
    recording = Recording(
        sampler="perf",
        event="cpu-clock",
        frequency_hz=1,
        started_unix_s=time.time(),
        wall_s=len(places),
        slice_s=len(places),
        serial_s=(len(places),),
        modules=tuple(Module(os.path.basename(path), path, "file") for path in paths),
        threads=(Thread(1, 1, "main", 0, len(places)),),
        frames=tuple(Frame(paths.index(str(path)), offset) for path, offset in places),
        samples=tuple(SampleGroup(0, 0, frame, 1, 1.0, 1.0) for frame in range(len(places))),
    )
    return Capture(recording, {index: ModuleImage(path, path) for index, path in enumerate(paths)})


def innermost_place(path, symbol):
    """For `capture_of`: the header of the function's last loop."""
    *_, loop = function_named(path, symbol).all_loops()
    return path, file_offset(path, loop.header)
