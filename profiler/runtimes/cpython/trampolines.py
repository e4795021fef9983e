"""Unwind rules for the stubs that `python -X perf` puts under each call."""

import mmap
from collections.abc import Mapping, Set
from contextlib import suppress
from typing import NamedTuple

from profile_codelet.profiler.isa.registers import HOST, X86_64
from profile_codelet.profiler.objfile.unwind_rules import CfaRule, RegisterRule, RuleKind, UnwindRow
from profile_codelet.profiler.runtimes.cpython.interpreters import LIBRARY_NAME, PROGRAM_NAME
from profile_codelet.profiler.system import procfs

_RBP, _X29 = 6, 29
_MOST_PAGES = 4096


def _row(frame_bytes: int, *saved: tuple[int, int]) -> UnwindRow:
    rules = (RegisterRule(register, RuleKind.AT_OFFSET, offset) for register, offset in saved)
    return UnwindRow(CfaRule(HOST.stack_pointer, frame_bytes), frozenset(rules))


class _Stub(NamedTuple):
    """Its frame stands from `enters` to `leaves`, which are offsets into the code."""

    code: bytes
    enters: int
    leaves: int
    inside: UnwindRow


if HOST is X86_64:
    _RETURN = HOST.return_address, -8
    _OUTSIDE = _row(8, _RETURN)
    _STUBS = [
        # sub rsp, 8; call rcx; add rsp, 8; ret
        _Stub(bytes.fromhex("4883ec08 ffd1 4883c408 c3"), 4, 10, _row(16, _RETURN)),
        # push rbp; mov rbp, rsp; call rcx; pop rbp; ret
        _Stub(bytes.fromhex("55 4889e5 ffd1 5d c3"), 1, 7, _row(16, _RETURN, (_RBP, -16))),
    ]
else:
    _OUTSIDE = _row(0)
    _STUBS = [
        # stp x29, x30, [sp, -16]!; mov x29, sp; blr x3; ldp x29, x30, [sp], 16
        _Stub(
            bytes.fromhex("fd7bbfa9 fd030091 60003fd6 fd7bc1a8"),
            4,
            16,
            _row(16, (_X29, -16), (HOST.return_address, -8)),
        )
    ]


class Trampolines:
    """The interpreter fills whole pages with copies of one stub, before it uses any."""

    def __init__(self) -> None:
        self._pythons: set[int] = set()
        self._pages: dict[tuple[int, int], bytes] = {}

    def note_processes(self, file_names: Mapping[int, Set[str]]) -> None:
        for pid in file_names.keys() - self._pythons:
            if any(PROGRAM_NAME.match(it) or LIBRARY_NAME.match(it) for it in file_names[pid]):
                self._pythons.add(pid)

    def unwind_row(self, pid: int, address: int) -> UnwindRow | None:
        if pid not in self._pythons:
            return None
        number, offset = divmod(address, mmap.PAGESIZE)
        page = self._page(pid, number)
        for stub in _STUBS:
            size = len(stub.code)
            if (start := page.find(stub.code, max(0, offset - size + 1), offset + size)) >= 0:
                return stub.inside if stub.enters <= offset - start < stub.leaves else _OUTSIDE
        return None

    def _page(self, pid: int, number: int) -> bytes:
        """Only pages of stubs are kept: they serve after the process has ended, too."""
        page = self._pages.get((pid, number), b"")
        if not page:
            with suppress(OSError):
                page = procfs.read_memory(pid, number * mmap.PAGESIZE, mmap.PAGESIZE)
            if len(self._pages) < _MOST_PAGES and any(it.code in page for it in _STUBS):
                self._pages[pid, number] = page
        return page
