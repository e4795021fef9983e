"""Findings on time in other people's code that the caller can avoid."""

import re
from collections.abc import Iterator

from profile_codelet.profiler.analysis.findings.hot_loops import Advice
from profile_codelet.profiler.analysis.findings.program import Measured, Program
from profile_codelet.profiler.model.diagnosis import Finding

_LIBM = re.compile(r"libm[.-]")
_LEAST_SHARE_PCT = 15.0
_VECTOR_MATH_SPEEDUP = 2.0
"""A rule of thumb, at the low end for vectors of two to eight elements."""

_VECTOR_MATH: Advice = {
    "c": "Move calls whose argument does not change out of the loop. With glibc, -O3 -ffast-math "
    "-march=native lets GCC call vector versions (Clang also needs -fveclib=libmvec).",
    "rust": "Move calls whose argument does not change out of the loop, or use a SIMD maths crate.",
    "numba": "Move calls whose argument does not change out of the loop, or apply NumPy's "
    "vectorised function to the whole array outside the jitted code.",
}


def scalar_math(program: Program) -> Iterator[Finding]:
    entries = [entry for entry in program.rows("function") if _LIBM.match(entry.row.module)]
    elapsed_pct = sum(entry.figures.elapsed_pct for entry in entries)
    if elapsed_pct < _LEAST_SHARE_PCT:
        return
    hottest = max(entries, key=lambda entry: entry.figures.elapsed_pct)
    caller = _likely_caller(program, hottest)
    if caller is None:
        return
    function, loop = caller.place if hottest.figures.callers else hottest.place
    yield Finding(
        "scalar_math",
        function,
        loop,
        "Maths library called for one value at a time",
        f"{hottest.row.module} takes {elapsed_pct:.0f}% of the elapsed time, most of all in "
        f"{hottest.row.function}.",
        _VECTOR_MATH.get(program.language(caller.place[0]), _VECTOR_MATH["c"]),
        elapsed_pct * (1 - 1 / _VECTOR_MATH_SPEEDUP),
        "The estimate is a rule of thumb, for calls that do not depend on one another.",
    )


def jit_compilation(program: Program) -> Iterator[Finding]:
    entries = program.functions_in("JIT compile")
    elapsed_pct = sum(entry.figures.elapsed_pct for entry in entries)
    if elapsed_pct >= _LEAST_SHARE_PCT:
        yield Finding(
            "jit_compilation",
            None,
            None,
            "Time compiling",
            f"Numba's compiler takes {elapsed_pct:.0f}% of the elapsed time.",
            "Keep compiled code between runs with `@njit(cache=True)`. To see the steady state "
            "alone, record with `--delay`.",
            elapsed_pct,
            "The profiler has its own cache: the first recording compiles even cached functions.",
        )


def _likely_caller(program: Program, callee: Measured) -> Measured | None:
    """The user's row that calls most; without stacks, the user's hottest one."""
    own = {e.row.id: e for e in program.rows() if program.can_be_changed(e.place[0])}
    shares = {call.row: call.share_pct for call in callee.figures.callers} or {
        row_id: entry.figures.coverage_pct for row_id, entry in own.items()
    }
    return own.get(max(shares, key=lambda row_id: shares[row_id], default=-1))
