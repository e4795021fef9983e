"""Shorthands for the tests of loop recovery."""

import re
import subprocess

from profile_codelet.profiler.binary import open_binary
from profile_codelet.profiler.model.recording import ModuleImage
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
    rows = (line.split() for line in tool("llvm-nm", "--defined-only", path).splitlines())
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
