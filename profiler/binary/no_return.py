"""Tells which calls never come back. The code after one is unrelated, and an edge to it can
close a loop that does not exist."""

import re

from profile_codelet.profiler.binary.extents import Extents
from profile_codelet.profiler.isa.branches import JUMPS, Branch, Flow
from profile_codelet.profiler.isa.protocol import InstructionSet
from profile_codelet.profiler.objfile.code_symbols import Extent
from profile_codelet.profiler.objfile.linkage import Linkage

_KNOWN = re.compile(
    r"""
    abort | _?exit | _Exit | quick_exit | thrd_exit | pthread_exit | v?errx?
    | _*(sig)?longjmp(_chk)? | __assert(_perror)?(_fail)? | __stack_chk_fail(_local)?
    | __(chk|fortify)_fail | __libc_fatal
    | __cxa_(throw\w* | rethrow | bad_cast | bad_typeid | call_unexpected | pure_virtual)
    | _Unwind_Resume | _ZSt9terminatev | _ZSt\d+__throw_\w+ | _ZNSt3__1\d+__throw_\w+
    | _ZSt17rethrow_exception\w+ | _ZSt21__glibcxx_assert_fail\w+
    | _gfortran_((runtime|os)_error(_at)? | (error_)?stop_(string|numeric) | abort | exit_i[48])
    | _?Py_(FatalError(Func)? | Exit) | PyThread_exit_thread
    | _ZN4llvm(18report_fatal_error | 22report_bad_alloc_error | 25llvm_unreachable_internal)\w+
    | _(ZN|R\w+)4core9panicking\w+ | __(a|ub)san_\w+_abort | __asan_report_(load|store)(\d+|_n)
    """,
    re.VERBOSE,
)
# After its stack has grown, a Go function starts again. That is no loop.
_KNOWN_IN_GO = re.compile(r"runtime\.(morestack\w*|(go)?[pP]anic\w*|throw|fatal)")
_MAX_TAIL_CALLS = 3
# Functions that only report an error and die are short.
_LONGEST_EXAMINED_BYTES = 8192


class NoReturn:
    """Imported functions are known by name; the module's own, by having no way out."""

    def __init__(self, extents: Extents, isa: InstructionSet, linkage: Linkage) -> None:
        self._extents, self._isa, self._linkage = extents, isa, linkage
        self._verdicts: dict[tuple[int, int], bool] = {}

    def ends_go_path(self, call: Branch) -> bool:
        """Go puts code after such a call, so that it looks like one that returns."""
        callee = self._extents.at(call.target) if self._extents.go and call.target else None
        return bool(callee and callee.symbol and _KNOWN_IN_GO.fullmatch(callee.symbol))

    def never_returns(self, branch: Branch, budget: int = _MAX_TAIL_CALLS) -> bool:
        """For a call, or a jump to another function."""
        target = branch.target
        if target is None:
            return False
        if branch.flow in (Flow.INDIRECT_CALL, Flow.INDIRECT_JUMP):
            if name := self._linkage.symbol_in_slot(target):
                return bool(_KNOWN.fullmatch(name))
            target = self._linkage.pointer_at(target)
        if (target, budget) not in self._verdicts:
            self._verdicts[target, budget] = self._judge(target, budget)
        return self._verdicts[target, budget]

    def _judge(self, target: int, budget: int) -> bool:
        callee = self._extents.at(target)
        name = callee.symbol if callee else self._linkage.undefined.get(target)
        if name and (callee is None or name.endswith("@plt")):
            return bool(_KNOWN.fullmatch(name.removesuffix("@plt")))
        if callee is None or budget == 0:
            return False
        # Unwinders and longjmp leave by a return or a jump, to somewhere else.
        return bool(name and _KNOWN.fullmatch(name)) or self._has_no_way_out(callee, budget)

    def _has_no_way_out(self, callee: Extent, budget: int) -> bool:
        if callee.end - callee.start > _LONGEST_EXAMINED_BYTES:
            return False
        code = self._extents.code(callee.start, callee.end)
        last = None
        for last in self._isa.branches(code):
            if last.flow is Flow.RETURN:
                return False
            stays = last.target is not None and callee.start <= last.target < callee.end
            leaves = last.flow in JUMPS and not stays
            if leaves and not self.never_returns(last, budget - 1):
                return False
        # Assembly may run on into the next function.
        return (
            last is not None
            and last.flow is not Flow.CONDITIONAL
            and self._isa.skip_padding(code.cut(last.end, code.end)) == code.end
        )
