"""Answers the unwinder's questions about code addresses. It asks about each only once."""

import struct
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from operator import attrgetter

from profile_codelet.profiler.isa.registers import RegisterSet
from profile_codelet.profiler.model.addresses import FileOffset
from profile_codelet.profiler.objfile.eh_frame import UnwindTable
from profile_codelet.profiler.objfile.elf import ElfHeaders
from profile_codelet.profiler.objfile.errors import DAMAGE
from profile_codelet.profiler.objfile.spinning import helps_to_wait, spinning_offsets
from profile_codelet.profiler.objfile.unwind_rules import RegisterRule, RuleKind, UnwindRow
from profile_codelet.profiler.runtimes.protocol import Runtime
from profile_codelet.profiler.sampling.process.code_files import CodeFile, CodeFiles
from profile_codelet.profiler.sampling.unwinding.steps import compile_step

# As in unwinder.h.
_IS_OUTERMOST, _IS_SIGNAL_FRAME, _SPINS, _HELPS_TO_WAIT, _IS_STAND_IN, _IS_PROVISIONAL = (
    1 << bit for bit in range(6)
)

# x86-64 encodings.
_LONGEST_CALL_BYTES = 7
_INDIRECT_CALL_LENGTHS = (2, 3, 4, 6, 7)
_DIRECT_CALL = 0xE8
_JUMP_THROUGH_GOT = b"\xff\x25"


class _SampledFile:
    """What is read of a file at its first sample."""

    def __init__(self, file: CodeFile, has_stacks: bool) -> None:
        self.spinning = spinning_offsets(file.module, file.image())
        self.flags = _HELPS_TO_WAIT * helps_to_wait(file.module)
        self.flags |= _IS_STAND_IN * (file.module.kind in ("kernel", "compiler"))
        self.unwinding: tuple[ElfHeaders, UnwindTable] | None = None
        if has_stacks:
            with suppress(*DAMAGE):  # It costs only the stacks that need this file.
                elf = ElfHeaders(file.read_at, file.module.path)
                self.unwinding = elf, UnwindTable(elf)

    def spins_at(self, offset: int) -> bool:
        index = bisect_right(self.spinning, offset, key=attrgetter("start"))
        return index > 0 and offset in self.spinning[index - 1]

    def row_at(self, offset: int) -> UnwindRow | None:
        if self.unwinding is None:
            return None
        elf, table = self.unwinding
        address = elf.link_address(FileOffset(offset))
        return None if address is None else table.row_at(address)

    def may_lead_to_code_without_rules(self, return_offset: int, distance: int) -> bool:
        """Of a direct call. One to a PLT stub may lead anywhere."""
        if self.unwinding is None:
            return False
        elf, table = self.unwinding
        target = (elf.link_address(FileOffset(return_offset)) or 0) + distance
        return any(start <= target < end for start, end in elf.code_ranges) and (
            table.row_at(target) is None
            or _JUMP_THROUGH_GOT in bytes(elf.read(target, _LONGEST_CALL_BYTES))
        )


class SiteDescriber:
    """A site is a file's number and an offset, which in anonymous memory is the address."""

    def __init__(
        self,
        files: CodeFiles,
        runtimes: Sequence[Runtime],
        registers: RegisterSet,
        has_stacks: bool,
    ) -> None:
        self._files, self._runtimes, self._has_stacks = files, runtimes, has_stacks
        self._register_count = len(registers.perf_numbers)
        self._no_caller = RegisterRule(registers.return_address, RuleKind.UNDEFINED)
        self._sampled: dict[int, _SampledFile] = {}

    def describe(self, file: int, offset: int) -> tuple[bytes, int]:
        """The step to the caller, empty if there is none to take, and the site's flags."""
        if file not in self._sampled:
            self._files.secure(self._files[file])
            self._sampled[file] = _SampledFile(self._files[file], self._has_stacks)
        sampled, pid = self._sampled[file], self._files[file].module.pid
        flags = sampled.flags | _SPINS * sampled.spins_at(offset)
        if not self._has_stacks:
            return b"", flags
        row = sampled.row_at(offset) if pid is None else self._jit_row(pid, offset)
        if row is None:
            # A runtime may report its code a moment after that first ran.
            return b"", flags | _IS_PROVISIONAL * (pid is not None)
        flags |= _IS_OUTERMOST * (self._no_caller in row.registers)
        flags |= _IS_SIGNAL_FRAME * row.is_signal_frame
        return compile_step(row, self._register_count), flags

    def calls_code_without_rules(self, file: int, offset: int) -> bool:
        """Whether the x86-64 instruction whose last byte is at this described site may do so."""
        pid = self._files[file].module.pid
        if pid is not None:
            return self._jit_row(pid, offset) is not None
        before = self._files[file].read_at(offset + 1 - _LONGEST_CALL_BYTES, _LONGEST_CALL_BYTES)
        code = bytes(before).rjust(_LONGEST_CALL_BYTES, b"\0")
        if any(code[-n] == 0xFF and code[1 - n] & 0x38 == 0x10 for n in _INDIRECT_CALL_LENGTHS):
            return True
        opcode, distance = struct.unpack("<2xBi", code)
        sampled = self._sampled[file]
        return opcode == _DIRECT_CALL and sampled.may_lead_to_code_without_rules(
            offset + 1, distance
        )

    def _jit_row(self, pid: int, address: int) -> UnwindRow | None:
        rows = (runtime.unwind_row(pid, address) for runtime in self._runtimes)
        return next((row for row in rows if row is not None), None)
