"""Work that goes through the interpreter an element, a row or a tiny array at a time."""

import ast
from collections.abc import Iterator

from profile_codelet.profiler.analysis.findings import safety
from profile_codelet.profiler.analysis.findings.hot_loop import RULE_OF_THUMB
from profile_codelet.profiler.analysis.findings.python import syntax
from profile_codelet.profiler.analysis.findings.python.evidence import LEAST_SAMPLES, Lines, Usage
from profile_codelet.profiler.analysis.findings.python.syntax import Loop, Script
from profile_codelet.profiler.model.diagnosis import Finding
from profile_codelet.profiler.model.python import PythonPlace

_SAVED = 0.85
_MOST_IN_LOOPS, _MOST_IN_KERNEL = 0.3, 0.3
_NUMBA_IMPORT_S, _NUMBA_COMPILE_S = 1.0, 0.3
_TITLE = "Element-wise loop in the interpreter"

_ARRAY_PACKAGES = ("numpy", "scipy", "torch")
# What each call on an array costs, and an operation on a scalar does not.
_DISPATCH = (
    r"ufunc_|UFunc_|NpyIter|PyArray_NewFromDescr|array_dealloc|_ufuncimpl|resolve_descr"
    r"|^(at|c10|torch)::"
)
_LEAST_DISPATCH, _LEAST_IN_WRAPPERS = 0.04, 0.3
_BATCHABLE_CALLS = (
    r"^numpy:|^torch:(?!.*(backward|step|zero_grad|Loader))|^sklearn:.*(predict|transform|decision)"
    r"|^scipy:(?!.*(minimize|solve_ivp|odeint|quad|root|fit|least_squares))"
)
_ROW_ACCESS = (
    r"^pandas:(DataFrame\.iterrows|_\w*Indexer\.__[gs]etitem__|NDFrame\.__getattr__"
    r"|(Series|DataFrame)\.__getitem__|IndexingMixin\.)"
)
_APPLYING_CALLS = ("apply", "map", "applymap", "transform", "agg", "aggregate", "apply_along_axis")
_BY_COLUMNS = (
    "Work on whole columns, as in df.a * df.b and np.where(df.a > 2, x, y). Where no column "
    "operation does it, loop over zip(df.a, df.b), which makes no Series."
)
_BY_ARRAYS = (
    "Work on whole arrays: y = a * x + b in place of the loop, np.where for a branch, slices for "
    "neighbours, and .sum() for a total."
)
_NUMBERS_CHANGE = f"{safety.REORDERED} Fixed-width integers overflow where Python's grow."


def applied_functions(lines: Lines) -> Iterator[Finding]:
    """pandas calls a function of the user's for each row, element or group."""
    for place in _candidates(lines):
        script = lines.script(place.file)
        statement = script.statement(place.line) if script else None
        if script is None or statement is None:
            continue
        for call in syntax.calls_in(syntax.own_expressions(statement), _APPLYING_CALLS):
            if callback := next(filter(None, map(script.callback, call.args)), None):
                usage = lines.within(place.file, syntax.lines_of(statement))
                if finding := _applied(
                    usage, place, call, script.only_computes(callback), callback
                ):
                    yield finding


def _applied(
    usage: Usage, place: PythonPlace, call: ast.Call, is_simple: bool, callback: ast.AST
) -> Finding | None:
    if usage.hits < LEAST_SAMPLES or usage.in_native_loops > _MOST_IN_LOOPS:
        return None
    paths = map(usage.lines.path, {it.stack for it in usage.cells})
    called = {it.function for path in paths for it in path if it.role == "library"}
    name, start = (
        syntax.called_name(call),
        f"{usage.interpreter:.0%} of its time is the interpreter's",
    )
    if any("GroupBy." in it for it in called):
        if not _only_aggregates(callback):
            return None
        evidence = f"`{name}` calls a Python function for each group, and {start}."
        advice = (
            "Use pandas' own aggregations by name: g.transform('mean') and g.agg('sum') in place "
            "of a lambda. Do the arithmetic on their results."
        )
        title, gain_pct = "Many calls on small groups", _SAVED * usage.share_pct
        return usage.finding(
            "tiny_arrays",
            title,
            evidence,
            advice,
            gain_pct,
            RULE_OF_THUMB,
            safety.REORDERED,
            [place],
        )
    is_by_row = any(it.arg == "axis" for it in call.keywords) or name == "apply_along_axis"
    in_library = usage.in_calls("^(pandas|numpy):")
    if not in_library.cells or not (is_simple or is_by_row):
        return None
    gain_pct = _SAVED * (usage if is_simple else in_library).share_pct
    unit = "row" if is_by_row else "element"
    evidence = f"`{name}` calls a Python function for each {unit}, and {start}."
    advice = _BY_ARRAYS if name == "apply_along_axis" else _BY_COLUMNS
    return usage.finding(
        "python_loop", _TITLE, evidence, advice, gain_pct, RULE_OF_THUMB, first=[place]
    )


def _only_aggregates(callback: ast.AST) -> bool:
    built_in = {"mean", "std", "var", "sum", "min", "max", "median", "count", "len", "nunique"}
    built_in |= {"cumsum", "cummax", "cummin", "rank", "shift", "diff", "prod", "quantile", "abs"}
    names = {syntax.called_name(it) for it in ast.walk(callback) if isinstance(it, ast.Call)}
    return bool(names) and names <= built_in | {"fillna"}


def written_loops(lines: Lines) -> Iterator[Finding]:
    """Inner loops come first, and a finding on one leaves out those around it."""
    loops: dict[Loop, tuple[PythonPlace, Script]] = {}
    for place in _candidates(lines):
        if (script := lines.script(place.file)) and (around := script.loops(place.line)):
            loops.setdefault(around[0], (place, script))
    for loop in sorted(loops, key=lambda it: len(syntax.lines_of(it))):
        place, script = loops[loop]
        usage = lines.within(place.file, syntax.lines_of(loop))
        is_overhead = usage.in_native_loops <= _MOST_IN_LOOPS and usage.kernel <= _MOST_IN_KERNEL
        if usage.hits >= LEAST_SAMPLES and is_overhead and not _holds_another(loop, loops):
            start = PythonPlace(place.file, loop.lineno, place.function, "own")
            if finding := _of_loop(usage, loop, script, start):
                yield finding


def _holds_another(loop: Loop, loops: dict[Loop, tuple[PythonPlace, Script]]) -> bool:
    return any(it is not loop and it in loops for it in ast.walk(loop) if isinstance(it, Loop))


def _of_loop(usage: Usage, loop: Loop, script: Script, start: PythonPlace) -> Finding | None:
    in_rows = usage.in_calls(_ROW_ACCESS)
    if in_rows.cpu_s > 0.5 * usage.cpu_s and in_rows.interpreter > 0.5:
        evidence = (
            "It takes one row or element of a table at a time, and "
            f"{in_rows.cpu_s / usage.cpu_s:.0%} of its time goes to pandas' indexing."
        )
        gain_pct = _SAVED * in_rows.share_pct
        return usage.finding(
            "python_loop", _TITLE, evidence, _BY_COLUMNS, gain_pct, RULE_OF_THUMB, first=[start]
        )
    in_wrappers = usage.in_calls(_BATCHABLE_CALLS)
    has_arrays = usage.in_functions(_DISPATCH).cpu_s >= _LEAST_DISPATCH * usage.cpu_s
    if has_arrays or in_wrappers.cpu_s >= _LEAST_IN_WRAPPERS * usage.cpu_s:
        return _tiny_arrays(usage, loop, start, in_wrappers)
    is_plain = script.only_computes(loop) and usage.in_calls(".").cpu_s < 0.1 * usage.cpu_s
    if not (is_plain and syntax.has_arithmetic(loop)):
        return None
    evidence = (
        f"It only indexes and computes. {usage.interpreter:.0%} of its time is the interpreter's, "
        f"and {usage.in_native_loops:.0%} is in native loops."
    )
    advice, gain_pct, caveat = _BY_ARRAYS, _SAVED * usage.share_pct, RULE_OF_THUMB
    if syntax.is_sequential(loop):
        advice, gain_pct, caveat = _compiling(usage, gain_pct)
    return usage.finding(
        "python_loop", _TITLE, evidence, advice, gain_pct, caveat, _NUMBERS_CHANGE, [start]
    )


def _tiny_arrays(
    usage: Usage, loop: Loop, start: PythonPlace, in_wrappers: Usage
) -> Finding | None:
    """Not where the loop calls a routine that iterates by itself, such as an optimiser."""
    if usage.in_calls(".").cpu_s - in_wrappers.cpu_s > 0.2 * usage.cpu_s:
        return None
    in_packages = usage.only(lambda it: it.package in _ARRAY_PACKAGES)
    if not (in_packages.cells or in_wrappers.cells):
        return None
    evidence = (
        f"Only {usage.in_native_loops:.0%} of its time is in native loops. The rest is the fixed "
        "cost of each call: the interpreter, checks of arguments, and allocation."
    )
    advice = (
        "Make one call for all iterations: stack the small arrays along a new first axis, and use "
        "axis=, broadcasting or a batch."
    )
    gain_pct, caveat = _SAVED * (1 - usage.in_native_loops) * usage.share_pct, RULE_OF_THUMB
    if syntax.is_sequential(loop):
        if (
            usage.only(lambda it: it.package == "torch").cells
            or usage.in_calls("^(?!numpy:).").cells
        ):
            return None
        advice, gain_pct, caveat = _compiling(usage, gain_pct)
    title = "Many calls on tiny arrays"
    return usage.finding(
        "tiny_arrays", title, evidence, advice, gain_pct, caveat, safety.REORDERED, [start]
    )


def _compiling(usage: Usage, gain_pct: float) -> tuple[str, float, str]:
    program = usage.lines.program
    has_numba = any("numba" in it.path for it in program.run.trace.recording.modules)
    cost_s = _NUMBA_COMPILE_S + _NUMBA_IMPORT_S * (not has_numba)
    return (
        "An iteration needs the one before, so compile the loop: move it into a function with "
        "@numba.njit(cache=True), and pass it NumPy arrays.",
        gain_pct - 100 * cost_s / program.quiet_wall_s,
        f"The estimate allows {cost_s:g} s for loading Numba and compiling.",
    )


def _candidates(lines: Lines) -> list[PythonPlace]:
    """The hot lines, and the user's lines that call them."""
    stacks = {cell.stack for usage in lines.hot for cell in usage.cells}
    places = (it for stack in sorted(stacks) for it in lines.path(stack) if it.role == "own")
    return list({it.key: it for it in places}.values())
