"""Steps through a kernel of `loops.c`, and pairs what each sample says of a loop with the truth."""

import functools
import struct
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from profile_codelet.profiler.analysis.work.positions import Position, read_positions
from profile_codelet.profiler.analysis.work.sightings import KeptSamples
from profile_codelet.profiler.binary.induction.points import Points
from profile_codelet.profiler.binary.induction.values import FunctionValues
from profile_codelet.profiler.model.states import Burst, ThreadStates
from tests.support.binaries import capture_of
from tests.support.emulated_runs import FREE_MEMORY, EmulatedProgram

_ELEMENTS = 4096
_X, _Y, _ROWS = (FREE_MEMORY + 8 * _ELEMENTS * n for n in range(3))
_ROW_LENGTHS = (3, 1, 5, 0, 2, 9, 4)


@dataclass
class Entry:
    """Of a loop. `trips` counts the passes of its header, and is final once it is left."""

    trips: int = 1


class Reading(NamedTuple):
    position: Position
    done: int
    left: int
    may_leave_early: bool

    @property
    def is_true(self):
        """Of a loop with other ways out, only the way to its counted exit can be known."""
        if self.may_leave_early and self.position.left is not None:
            return self.position.left >= self.left
        return self.position.done in (None, self.done) and self.position.left in (None, self.left)


@functools.cache
def loops_program(toolchain):
    program = EmulatedProgram(toolchain, "induction/loops.c")
    rows = accumulate(_ROW_LENGTHS[n % len(_ROW_LENGTHS)] for n in range(_ELEMENTS))
    program.write(_ROWS, struct.pack(f"<{_ELEMENTS}i", *rows))
    program.write(_X, struct.pack("<d", 1.0) * 2 * _ELEMENTS)
    return program


class SteppedRun:
    def __init__(self, toolchain, kernel, n, m):
        self.program = program = loops_program(toolchain)
        self._function = program.functions[kernel]
        self.values = FunctionValues(program.binary, self._function)
        self.entries = {}  # Of the loops that it is in.
        self._states, self._truths = [], []
        self._block_starts = {it.start: n for n, it in enumerate(self.values.graph.blocks)}
        program.start(kernel, n, m, _X, _Y, _ROWS)

    def step(self):
        """Samples the next instruction and runs it. False when there is none left."""
        if (address := self.program.address) is None:
            return False
        if (block := self._block_starts.get(address)) is not None:
            self._enter(block)
        self._states.append(self.program.sample())
        self._truths.append({loop: (it, it.trips - 1) for loop, it in self.entries.items()})
        self.program.run(1)
        return True

    def finish(self):
        while self.step():
            pass
        return self.readings()

    def readings(self):
        """Of each loop that ran. Their true `left` holds only for entries that have ended."""
        program = self.program
        states = ThreadStates(tuple(program.sites), (Burst(0, 1, tuple(self._states), True, True),))
        recording = capture_of((program.path, 0)).recording
        kept = KeptSamples(states, recording, {0: program.binary}, self.values.convention)
        sightings = kept.sightings(0, self._function, Points(self.values))
        found = read_positions(self.values, sightings)
        return {loop: [self._reading(loop, it) for it in found[loop]] for loop in found}

    def _enter(self, block):
        earlier = self.entries
        loops = [it for it in self.values.regions.owners[block].outward() if it.loop]
        self.entries = {loop: earlier.get(loop) or Entry() for loop in loops}
        for loop in loops:
            self.entries[loop].trips += loop in earlier and block == loop.header

    def _reading(self, loop, position):
        entry, done = self._truths[position.sighting.sample][loop]
        return Reading(
            position, done, entry.trips - done, self.values.inductions[loop].leaves_early
        )
