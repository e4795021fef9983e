"""Recovers the registers of a sample's nearest callers, where their loops keep count."""

from collections.abc import Sequence

from profile_codelet.profiler.isa.registers import HOST
from profile_codelet.profiler.model.states import FrameState
from profile_codelet.profiler.runtimes.protocol import Runtime
from profile_codelet.profiler.sampling.process.address_space import AddressSpace
from profile_codelet.profiler.sampling.process.code_files import CodeFiles
from profile_codelet.profiler.sampling.unwinding.frames import new_unwinder


class CallerFinder:
    def __init__(self, files: CodeFiles, runtimes: Sequence[Runtime]) -> None:
        self._unwinder = new_unwinder(files, runtimes, True, HOST)
        self.sites: dict[tuple[int, int], int] = {}
        """Numbers each file and offset that a frame has lain at."""

    def begin_batch(self) -> None:
        self._unwinder.begin_batch()

    def frames(
        self, space: AddressSpace, address: int, registers: bytes, stack: bytes
    ) -> tuple[FrameState, ...]:
        sites = self.sites
        return tuple(
            FrameState(sites.setdefault(site, len(sites)), saved)
            for site, saved in self._unwinder.trail(space, address, registers, stack)
        )
