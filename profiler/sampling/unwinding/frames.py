"""Gives samples their frames."""

from array import array
from collections.abc import Sequence
from itertools import compress

from profile_codelet.profiler.isa.registers import HOST, RegisterSet
from profile_codelet.profiler.model.recording import Frame
from profile_codelet.profiler.runtimes.protocol import Runtime
from profile_codelet.profiler.sampling.batch import Samples
from profile_codelet.profiler.sampling.process.code_files import CodeFile, CodeFiles
from profile_codelet.profiler.sampling.process.tree import ProcessTree
from profile_codelet.profiler.sampling.unwinding._unwinder import Unwinder
from profile_codelet.profiler.sampling.unwinding.sites import SiteDescriber
from profile_codelet.profiler.sampling.unwinding.stack_pages import StackPages

# Once the tree has this many frames, a stack that is new keeps only its nearest.
_MOST_FRAMES = 200_000


def new_unwinder(
    files: CodeFiles, runtimes: Sequence[Runtime], has_stacks: bool, registers: RegisterSet
) -> Unwinder:
    return Unwinder(
        SiteDescriber(files, runtimes, registers, has_stacks),
        len(registers.perf_numbers),
        registers.stack_pointer,
        registers.frame_pointer,
        registers.return_address,
        registers.code_address_mask,
        _MOST_FRAMES,
        not files.is_live,
    )


class FrameTree:
    """Without `has_stacks` it is flat: one frame for each address."""

    def __init__(
        self,
        processes: ProcessTree,
        runtimes: Sequence[Runtime],
        has_stacks: bool,
        registers: RegisterSet = HOST,
    ) -> None:
        self._processes, self._has_stacks = processes, has_stacks
        self._pages = StackPages(registers.stack_pointer) if processes.is_live else None
        self._unwinder = new_unwinder(processes.files, runtimes, has_stacks, registers)

    def begin_batch(self) -> None:
        """Code that had no rules in the last batch may have been reported since."""
        self._unwinder.begin_batch()

    def process_replaced(self, pid: int) -> None:
        """The rules of its JIT code no longer hold."""
        if self._has_stacks and self._processes.files.anonymous(pid).is_sampled:
            self._unwinder.forget_sites()

    def code_replaced(self) -> None:
        """A return address may now lie in another function."""
        if self._has_stacks:
            self._unwinder.forget_sites()

    def fold(self, samples: Samples) -> tuple["array[int]", bytes]:
        """Each sample's frame, and whether its thread only waits there."""
        spaces = {pid: self._processes.process(pid).space for pid in set(samples.pid)}
        by_row = map(spaces.__getitem__, samples.pid)
        states = zip(by_row, samples.registers, samples.stack, samples.stack_rest, strict=True)
        frames, waits, cut_short = self._unwinder.fold(samples.address, states, self._has_stacks)
        if self._pages is not None and any(cut_short):
            for row in compress(range(len(samples)), cut_short):
                copied_bytes = len(samples.stack[row]) + len(samples.stack_rest[row])
                self._pages.fill_hole(samples.tid[row], samples.registers[row], copied_bytes)
        return array("i", frames), waits

    def with_python(self, frames: "array[int]", stacks: "array[int]") -> "array[int]":
        return array("i", map(self._unwinder.with_python, frames, stacks))

    def export(self) -> tuple[list[CodeFile], tuple[Frame, ...]]:
        """The files that frames lie in, and the frames, whose modules are indices into them."""
        modules: dict[int, int] = {}
        frames = tuple(
            Frame(modules.setdefault(file, len(modules)), *rest)
            for file, *rest in self._unwinder.frames()
        )
        return [self._processes.files[file] for file in modules], frames
