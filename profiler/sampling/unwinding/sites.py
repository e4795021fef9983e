"""Answers the unwinder's questions about code addresses. It asks about each only once."""

import struct
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from operator import attrgetter

from profile_codelet.profiler.isa.registers import X86_64, RegisterSet
from profile_codelet.profiler.model.addresses import FileOffset
from profile_codelet.profiler.objfile.errors import DAMAGE
from profile_codelet.profiler.objfile.spinning import helps_to_wait, spinning_offsets
from profile_codelet.profiler.objfile.unwind_rules import RegisterRule, Rule, RuleKind
from profile_codelet.profiler.runtimes.protocol import Runtime
from profile_codelet.profiler.sampling.process.code_files import CodeFile, CodeFiles
from profile_codelet.profiler.sampling.unwinding.file_rules import FileRules
from profile_codelet.profiler.sampling.unwinding.steps import compile_step

# As in unwinder.h.
_IS_OUTERMOST, _IS_SIGNAL_FRAME, _SPINS, _HELPS_TO_WAIT = (1 << bit for bit in range(4))
_IS_STAND_IN, _IS_PROVISIONAL, _IS_GUESSED, _LOSES_REGISTERS = (1 << bit for bit in range(4, 8))
_NO_CALL, _CALL, _CALL_WITHOUT_RULES = 1, 2, 3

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
        self._rules: FileRules | None = None
        if has_stacks:
            with suppress(*DAMAGE):  # It costs only the stacks that need this file.
                self._rules = FileRules(file)

    def spins_at(self, offset: int) -> bool:
        index = bisect_right(self.spinning, offset, key=attrgetter("start"))
        return index > 0 and offset in self.spinning[index - 1]

    def rule_at(self, offset: int) -> Rule | None:
        address = self._rules.elf.link_address(FileOffset(offset)) if self._rules else None
        return self._rules.rule_at(address) if self._rules and address is not None else None

    def may_lead_to_code_without_rules(self, return_offset: int, distance: int) -> bool:
        """Of a direct call. One to a PLT stub may lead anywhere."""
        if self._rules is None:
            return False
        elf = self._rules.elf
        target = (elf.link_address(FileOffset(return_offset)) or 0) + distance
        return any(start <= target < end for start, end in elf.code_ranges) and (
            self._rules.written.row_at(target) is None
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
        self._registers = registers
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
        rule = sampled.rule_at(offset) if pid is None else self._jit_rule(pid, offset)
        if rule is None:
            # A runtime may report its code a moment after that first ran.
            return b"", flags | (_IS_PROVISIONAL | _IS_GUESSED) * (pid is not None)
        flags |= _IS_OUTERMOST * (self._no_caller in rule.row.registers)
        flags |= _IS_SIGNAL_FRAME * rule.row.is_signal_frame
        flags |= _IS_GUESSED * rule.is_guessed | _LOSES_REGISTERS * (not rule.restores_registers)
        return compile_step(rule.row, len(self._registers.perf_numbers)), flags

    def call_ending_at(self, file: int, offset: int) -> int:
        """The kind of call, if any, whose last byte is at this described site."""
        pid, start = self._files[file].module.pid, offset + 1 - _LONGEST_CALL_BYTES
        if pid is None:
            before = bytes(self._files[file].read_at(start, _LONGEST_CALL_BYTES))
        else:
            copies = (it.code_before(pid, offset + 1, _LONGEST_CALL_BYTES) for it in self._runtimes)
            if not (before := next(filter(None, copies), b"")):
                return _CALL_WITHOUT_RULES if self._jit_rule(pid, offset) else _CALL
        code = before.rjust(_LONGEST_CALL_BYTES, b"\0")
        if self._registers is not X86_64:
            word = int.from_bytes(code[-4:], "little")  # bl, or blr in any of its forms
            return _CALL if word >> 26 == 0x25 or word & 0xFEFF0000 == 0xD63F0000 else _NO_CALL
        if any(code[-n] == 0xFF and code[1 - n] & 0x38 == 0x10 for n in _INDIRECT_CALL_LENGTHS):
            return _CALL_WITHOUT_RULES
        opcode, distance = struct.unpack("<2xBi", code)
        if opcode != _DIRECT_CALL:
            return _NO_CALL
        sampled = self._sampled[file]
        may_lack_rules = pid or sampled.may_lead_to_code_without_rules(offset + 1, distance)
        return _CALL_WITHOUT_RULES if may_lack_rules else _CALL

    def _jit_rule(self, pid: int, address: int) -> Rule | None:
        return next(filter(None, (it.unwind_rule(pid, address) for it in self._runtimes)), None)
