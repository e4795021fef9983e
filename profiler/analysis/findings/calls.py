"""Findings on time that passes in calls, which the caller can avoid."""

import re
from collections.abc import Iterator, Sequence

from profile_codelet.profiler.analysis.findings import safety
from profile_codelet.profiler.analysis.findings.options import BuildOptions
from profile_codelet.profiler.analysis.findings.program import Advice, MeasuredRow, Program
from profile_codelet.profiler.model.code import SampledFunction
from profile_codelet.profiler.model.diagnosis import Finding
from profile_codelet.profiler.model.listing import instructions_in

_LIBM = re.compile(r"libm[.-]")
_CALL = re.compile(r"(?:call|blr?)\s[^<]*(?:<(.+?)(?:@\w+)?>)?")
_ELEMENTARY = re.compile(
    r"(exp|log|pow|a?(sin|cos|tan)h?|sincos|atan2|erfc?|cbrt|hypot)(2|10|m1|1p)?f?"
)
_ALLOCATOR = re.compile(
    r"(m|c|re|aligned_)alloc|posix_memalign|operator new.*|_Zn[wa]m.*|.*__rust_alloc.*|NRT_.*"
)
_COPYING = re.compile(r"mem(p?cpy|move|set|cmp|r?chr)|b(zero|copy|cmp)|fast_mem")
_TINY_FUNCTION_BYTES = 96
_INLINING_SPEEDUP = 1.5
"""A rule of thumb, before any gain from vectorising the loop."""
_LEAST_SHARE_PCT = 15.0
_VECTOR_MATH_SPEEDUP = 2.0
"""A rule of thumb, at the low end for vectors of two to eight elements."""
_LEAST_COMPILING_PCT = 10.0
_DECORATOR = re.compile(r"@[\w.]*(jit|vectorize)\b")
_CACHED = re.compile(r"\bcache\s*=\s*True")
_NUMBA_START_S = 0.3
"""A rule of thumb. The compiler sets itself up even to load a cache, so no cache saves this."""

_VECTOR_MATH: Advice = {
    "c": "Move calls whose argument does not change out of the loop.",
    "rust": "Move calls whose argument does not change out of the loop, or use a SIMD maths crate.",
    "numba": "Move calls whose argument does not change out of the loop, or apply NumPy's "
    "vectorised function to the whole array outside the jitted code.",
}
_REUSE: Advice = {
    "c": "Allocate scratch space once, before the loop, and use it again in every iteration.",
    "numba": "Array expressions, np.empty and copies each make a temporary array. Write them as "
    "loops over scalars, or allocate once before the loop and fill that array in place.",
}
_INLINE: Advice = {
    "c": "Let the compiler inline it: define it static inline in a header, or build with -flto.",
    "fortran": "Let the compiler inline it: put it in the same file, or build with -flto.",
    "rust": "Let the compiler inline it: mark it #[inline], or set lto = true.",
    "numba": "Let Numba inline it: @njit(inline='always'), and no debug=True.",
}


def tiny_calls(program: Program) -> Iterator[Finding]:
    tiny = {
        entry.row.function: entry
        for entry in program.rows("function")
        if _is_tiny_leaf(program.code.functions[entry.place[0]])
        and program.can_be_changed(entry.place[0])
    }
    for entry, names in _calling_loops(program) if tiny else ():
        # Each callee's time is counted once, for its hottest caller.
        callees = [tiny.pop(name) for name in sorted(names) if name in tiny]
        if not callees or names - {callee.row.function for callee in callees}:
            continue
        function, loop = entry.place
        elapsed_pct = sum(map(program.share_pct, callees)) + program.own_share_pct(entry)
        yield Finding(
            "tiny_call",
            function,
            loop,
            "Small function not inlined",
            f"It calls {', '.join(callee.row.function for callee in callees)}, of a few "
            f"instructions; together they take {elapsed_pct:.0f}% of the elapsed time. A call also "
            "keeps the loop from being vectorised.",
            _inlining(program, function),
            elapsed_pct * (1 - 1 / _INLINING_SPEEDUP),
            "The estimate is a rule of thumb.",
        )


def scalar_math(program: Program) -> Iterator[Finding]:
    entries = [entry for entry in program.rows("function") if _LIBM.match(entry.row.module)]
    elapsed_pct = sum(map(program.share_pct, entries))
    if elapsed_pct < _LEAST_SHARE_PCT * program.running_share:
        return
    hottest = max(entries, key=lambda entry: entry.figures.elapsed_pct)
    caller = _hottest_caller(program, entries, _ELEMENTARY)
    if caller is None:
        return
    function, loop = caller.place
    if caller.dependence and caller.dependence.is_seen:
        return
    advice, check = _vector_math(program, function)
    yield Finding(
        "scalar_math",
        function,
        loop,
        "Maths library called for one value at a time",
        f"{hottest.row.module} takes {elapsed_pct:.0f}% of the elapsed time, most of all in "
        f"{hottest.row.function}.",
        advice,
        elapsed_pct * (1 - 1 / _VECTOR_MATH_SPEEDUP),
        "The estimate is a rule of thumb, for calls that do not depend on one another.",
        check,
    )


def allocation(program: Program) -> Iterator[Finding]:
    entries = [e for e in program.functions_in("Memory") if not _COPYING.search(e.row.function)]
    elapsed_pct = sum(map(program.share_pct, entries))
    if elapsed_pct < _LEAST_SHARE_PCT * program.running_share:
        return
    caller = _hottest_caller(program, entries, _ALLOCATOR)
    if caller is None:
        return
    function, loop = caller.place
    hottest = max(entries, key=lambda entry: entry.figures.elapsed_pct)
    yield Finding(
        "allocation",
        function,
        loop,
        "Memory allocated inside a loop",
        f"Allocating and freeing take {elapsed_pct:.0f}% of the elapsed time, most of all in "
        f"{hottest.row.function}.",
        program.worded(_REUSE, function),
        elapsed_pct,
        "The estimate assumes that all of it is this loop's; record --calls shows whose it is.",
        "Space that is used again keeps its old contents, and each thread needs its own.",
    )


def jit_compilation(program: Program) -> Iterator[Finding]:
    entries = program.functions_in("JIT compile")
    elapsed_pct = sum(map(program.share_pct, entries))
    cpu_s = sum(entry.figures.inclusive_pct for entry in entries) / 100 * program.run.cpu_s
    gain_pct = elapsed_pct * (1 - _NUMBA_START_S / max(cpu_s, _NUMBA_START_S))
    if gain_pct > _LEAST_COMPILING_PCT * program.running_share and not _asks_for_cache(program):
        yield Finding(
            "jit_compilation",
            None,
            None,
            "Time compiling",
            f"Numba's compiler takes {elapsed_pct:.0f}% of the elapsed time.",
            "Keep compiled code between runs with @njit(cache=True). To see the steady state "
            "alone, add --steady.",
            gain_pct,
            "The profiler has its own cache: the first recording compiles even cached functions.",
        )


def _asks_for_cache(program: Program) -> bool:
    """Whether all the sampled functions do, of those whose decorators can be read."""
    indices = (entry.place[0] for entry in program.rows("function"))
    headings = (program.heading(it) for it in indices if program.language(it) == "numba")
    decorated = [it for it in headings if _DECORATOR.search(it)]
    return bool(decorated) and all(map(_CACHED.search, decorated))


def _inlining(program: Program, function: int) -> str:
    words = BuildOptions.of(program.code.functions[function].function.producer).words
    if "-fno-inline" in words:
        return "Let the compiler inline it: build without -fno-inline."
    if any(word.startswith("-flto") for word in words):
        return "Let the compiler inline it: remove what forbids that, or force it (always_inline)."
    return program.worded(_INLINE, function)


def _vector_math(program: Program, function: int) -> tuple[str, str | None]:
    """The advice and its check."""
    advice = program.worded(_VECTOR_MATH, function)
    if program.language(function) not in ("c", "fortran"):
        return advice, None
    options = BuildOptions.of(program.code.functions[function].function.producer)
    lacking = {
        "-O3": options.lacks_o3,
        "-march=native": not options.is_for_a_wide_cpu,
        "-ffast-math": not options.has_fast_math,
        "-fveclib=libmvec": not options.is_gcc and "-fveclib=libmvec" not in options.words,
    }
    if flags := " ".join(filter(lacking.get, lacking)):
        advice += f" With glibc, {flags} for its file lets the compiler call vector versions."
    else:
        advice += " Make the other calls in a plain loop of their own, which can be vectorised."
    return advice, safety.FAST_MATH if lacking["-ffast-math"] else "The last bits may change."


def _hottest_caller(
    program: Program, callees: Sequence[MeasuredRow], name: re.Pattern[str]
) -> MeasuredRow | None:
    """By the stacks where there are any, and by the names that the loops' code calls."""
    calling = {call.row for entry in callees for call in entry.figures.callers}
    callers = (
        entry
        for entry, names in _calling_loops(program)
        if entry.row.id in calling
        or any(map(name.fullmatch, names))
        # JIT code calls through a register, so there any call may be the one.
        or (not calling and program.language(entry.place[0]) == "numba" and "" in names)
    )
    return next(callers, None)


def _calling_loops(program: Program) -> Iterator[tuple[MeasuredRow, set[str]]]:
    """The user's sampled loops, hottest first, with the names that they call: empty if unknown."""
    loops = (entry for entry in program.rows("loop") if entry.figures.samples)
    for entry in sorted(
        loops, key=lambda entry: -(entry.figures.with_calls_pct or entry.figures.coverage_pct)
    ):
        index, loop_id = entry.place
        if program.can_be_changed(index):
            loop = program.loop(index, loop_id)
            own = instructions_in(program.code.functions[index], loop.ranges if loop else ())
            calls = (_CALL.fullmatch(one.text) for one in own)
            yield entry, {call[1] or "" for call in calls if call}


def _is_tiny_leaf(sampled: SampledFunction) -> bool:
    size_bytes = sum(end - start for start, end in sampled.function.ranges)
    return (
        0 < size_bytes <= _TINY_FUNCTION_BYTES
        and not sampled.function.loops
        and not any(_CALL.fullmatch(entry.text) for entry in sampled.listing)
        and not sampled.function.name.endswith("@plt")
    )
