"""Findings on what a line does to its arrays: copies, temporaries, and Python objects."""

import ast
import re

from profile_codelet.profiler.analysis.findings.hot_loop import RULE_OF_THUMB
from profile_codelet.profiler.analysis.findings.python import syntax
from profile_codelet.profiler.analysis.findings.python.evidence import LEAST_SAMPLES, Usage
from profile_codelet.profiler.analysis.python.lines import KERNEL
from profile_codelet.profiler.model.diagnosis import Finding

_SAVED, _LEAST_PART = 0.8, 0.2
_LEAST_TELLING_SAMPLES, _LEAST_IN_INTERPRETER = 2, 0.3

_JOINING_CALLS = ("append", "concatenate", "concat", "vstack", "hstack", "column_stack", "cat")
_CONVERTING_METHODS = (
    "astype",
    "copy",
    "contiguous",
    "double",
    "float",
    "to",
    "to_numpy",
    "tolist",
)
_CONVERTING_FUNCTIONS = ("array", "asarray", "ascontiguousarray", "asfortranarray", "tensor")
_VIEWING_CALLS = {"from_numpy", "as_tensor", "asarray", "reshape", "transpose", "permute"}
_CAST = r"_cast_([a-z]+)_to_([a-z]+)$"
_RELAYOUT = r"_strided_to_(contig|strided)|_contig_to_strided|copy_same_type"
_RELAYING_NAMES = {"T", "transpose", "reshape", "ravel", "flatten", "permute", "t"}
_DTYPES = {"float": "float32", "double": "float64", "int": "int32", "long": "int64"}
_DTYPES |= {"half": "float16", "short": "int16", "byte": "int8", "ubyte": "uint8"}
_OBJECT_LOOPS = r"^PyUFunc_O+_O|^OBJECT_(?![gs]etitem|copyswap|to_)"
_NUMBERS = r"^Py(Number|Float|Long)_|^(float|long)_|^_PyLong_"
_ON_ARRAYS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call)


def object_dtype(line: Usage) -> Finding | None:
    if line.hits < LEAST_SAMPLES or line.interpreter < _LEAST_IN_INTERPRETER * (1 - line.kernel):
        return None
    title, share = "Arrays of Python objects", f"{line.interpreter:.0%} of the line's time"
    in_loops = line.in_functions(_OBJECT_LOOPS)
    if in_loops.hits >= _LEAST_TELLING_SAMPLES and line.in_functions(_NUMBERS).hits:
        evidence = (
            f"NumPy runs {in_loops.hottest_function()}, which calls the interpreter for each "
            f"element: {share}. The elements are numbers, in an array of dtype object."
        )
        advice = (
            "Give the array or column a numeric dtype where it is made: dtype=float, or "
            "pd.to_numeric once. Use NaN in place of None."
        )
        check = "float64 rounds integers beyond 2**53, and Decimal and Fraction values."
        gain_pct = _SAVED * line.share_pct
        return line.finding("object_dtype", title, evidence, advice, gain_pct, RULE_OF_THUMB, check)
    comparing = line.in_calls("^pandas:.*(comp_method_OBJECT|StringArray._cmp_method)", depth=-1)
    if comparing.cpu_s > 0.5 * line.cpu_s and line.is_repeated:
        evidence = f"pandas compares one Python object after another, in {share}."
        advice = "Convert the column once, before the loop: astype('category'), or a numeric dtype."
        check = "A categorical column takes no new value until that is added to its categories."
        gain_pct = _SAVED * comparing.share_pct
        return line.finding("object_dtype", title, evidence, advice, gain_pct, RULE_OF_THUMB, check)
    return None


def growing_array(line: Usage) -> Finding | None:
    statement = line.statement
    if not (isinstance(statement, ast.Assign) and line.lines.is_in_loop(line.places[0])):
        return None
    target = ast.unparse(statement.targets[0])
    for call in syntax.calls_in([statement.value], _JOINING_CALLS):
        parts = (ast.unparse(node) for argument in call.args for node in ast.walk(argument))
        if target in parts and _is_only_collected(line, target):
            # The parts may be computed in the same statement.
            joining = line.in_calls(rf":{syntax.called_name(call)}$")
            is_all = sum(isinstance(it, ast.Call) for it in line.expressions) == 1
            if not (is_all or joining.cells):
                joining = line.only(lambda it: it.part == KERNEL or "memcpy" in it.function)
            return line.finding(
                "copies",
                "An array is copied to make it grow",
                f"Each `{syntax.called_name(call)}` copies all of `{target}` again, so the time "
                "grows with the square of its length.",
                "Collect the parts in a list, and join them once after the loop.",
                _SAVED * (line if is_all else joining).share_pct,
                RULE_OF_THUMB,
            )
    return None


def _is_only_collected(line: Usage, target: str) -> bool:
    """Whether no other statement of its loop needs the whole so far."""
    place = line.places[0]
    loop = line.script.loops(place.line)[0] if line.script else None
    own = syntax.lines_of(line.statement or ast.Pass())
    uses = (it for it in ast.walk(loop) if isinstance(it, ast.expr)) if loop else ()
    return not any(ast.unparse(it) == target and it.lineno not in own for it in uses)


def conversion(line: Usage) -> Finding | None:
    if line.hits < LEAST_SAMPLES or not line.is_repeated:
        return None
    casts, moves = line.in_functions(_CAST), line.in_functions(_RELAYOUT)
    # The pages of a copy count with it.
    to_pct = _SAVED * line.share_pct / (line.cpu_s * (1 - line.kernel) or 1)
    title, check = "Copies and conversions", "The array must not change while its copy is in use."
    if written := _written_conversions(line):
        copying = line.in_functions(
            rf"{_CAST}|{_RELAYOUT}|mem(cpy|move)|copy_kernel|_[gs]etitem$|Discover|AssignFromCache"
            r"|PyArray_(Pack|ToList)|recursive_store|store_scalar"
        )
        fixed = next((it for it, operand in written if _stays_the_same(line, operand)), None)
        is_whole = fixed is getattr(line.statement, "value", None)
        copying_s = line.cpu_s * (1 - line.kernel) if is_whole else copying.cpu_s
        if fixed is None or copying_s < _LEAST_PART * line.cpu_s * (1 - line.kernel):
            return None
        evidence = f"`{ast.unparse(fixed)}` copies the same data in every iteration."
        advice = "Convert it once, before the loop."
        return line.finding("copies", title, evidence, advice, copying_s * to_pct, None, check)
    least_s = _LEAST_PART * line.cpu_s * (1 - line.kernel)
    if casts.cpu_s >= least_s and (found := re.search(_CAST, casts.hottest_function())):
        source, target = (_DTYPES.get(name, name) for name in found.groups())
        evidence = (
            f"NumPy converts {source} to {target} in every call, for "
            f"{casts.cpu_s / line.cpu_s:.0%} of the line's time: its operands differ in dtype."
        )
        advice = (
            f"Give them one dtype before the loop: the narrower if it is exact enough, else "
            f"{target}. Look for a float64 scalar or array that sneaks in."
        )
        check = "float32 keeps about 7 digits."
        gain_pct = casts.cpu_s * to_pct
        caveat = "The wider type moves more bytes, and gains less."
        return line.finding("copies", title, evidence, advice, gain_pct, caveat, check)
    relays = {getattr(it, "attr", None) for it in line.expressions} & _RELAYING_NAMES
    if moves.cpu_s >= least_s and relays and not _stores_elements(line):
        evidence = (
            f"{moves.cpu_s / line.cpu_s:.0%} of the line's time is in {moves.hottest_function()}, "
            "which copies an array into another order in every call."
        )
        advice = "Store the array in the order that this line needs: np.ascontiguousarray, once."
        return line.finding("copies", title, evidence, advice, moves.cpu_s * to_pct, None, check)
    return None


def _written_conversions(line: Usage) -> list[tuple[ast.Call, ast.expr]]:
    """Each with the array that it converts."""
    methods = syntax.calls_in(line.expressions, _CONVERTING_METHODS)
    functions = syntax.calls_in(line.expressions, _CONVERTING_FUNCTIONS)
    return [
        *((it, it.func.value) for it in methods if isinstance(it.func, ast.Attribute)),
        *((it, it.args[0]) for it in functions if it.args),
    ]


def _stays_the_same(line: Usage, operand: ast.expr) -> bool:
    """Nothing that the line's loop or function does changes it, or the copy."""
    script, number = line.script, line.places[0].line
    scope = next(iter(script.loops(number)), script.function(number)) if script else None
    called = {syntax.called_name(it) for it in ast.walk(operand) if isinstance(it, ast.Call)}
    if scope is None or called - _VIEWING_CALLS:
        return False
    changed = syntax.changed_in(scope)
    changed |= {it.arg for it in ast.walk(scope) if isinstance(it, ast.arg)}
    targets = {ast.unparse(it) for it in getattr(line.statement, "targets", ())}
    is_plain_copy = bool(syntax.calls_in([getattr(line.statement, "value", scope)], ["copy"]))
    return changed.isdisjoint(syntax.names_in(operand)) and not (is_plain_copy and targets)


def _stores_elements(line: Usage) -> bool:
    return any(isinstance(it, ast.Subscript) for it in getattr(line.statement, "targets", ()))


def temporaries(line: Usage) -> Finding | None:
    """The kernel clears each fresh page. With huge pages that shows as time, but as few faults."""
    in_user_mode = 1 - line.kernel
    is_array_work = (
        line.in_native_loops >= 0.5 * in_user_mode and line.hits >= _LEAST_TELLING_SAMPLES
    )
    operations = _array_operations(line)
    is_repeated = line.is_repeated
    if line.kernel < _LEAST_PART or not is_array_work or operations + is_repeated < 2:
        return None
    if not any(isinstance(it, ast.BinOp) for it in line.expressions):
        return None
    if (
        line.in_calls(r"^(?!numpy:|torch:|pandas:OpsMixin).|load|save|read").cpu_s
        > 0.3 * line.cpu_s
    ):
        return None
    # The last operation's result needs its pages once.
    needless = 1.0 if is_repeated else 1 - 1 / operations
    evidence = (
        f"{line.kernel:.0%} of the line's time is in the kernel, which hands out and clears fresh "
        "pages. Each of its operations makes a new array, and the next frees it."
    )
    advice = (
        "Work in blocks of rows whose temporaries stay under a megabyte, or in place: a += b, "
        "np.multiply(a, b, out=c), with arrays that are allocated once."
    )
    return line.finding(
        "page_faults",
        "Large temporaries fault their pages in",
        evidence,
        advice,
        _SAVED * needless * line.kernel * line.share_pct,
        check="An array that is written in place must not be needed afterwards.",
    )


def _array_operations(line: Usage) -> int:
    """The longest chain of operations in which one feeds the next."""

    def depth(node: ast.AST) -> int:
        parts = [node.value] if isinstance(node, ast.Subscript) else ast.iter_child_nodes(node)
        return isinstance(node, _ON_ARRAYS) + max(map(depth, parts), default=0)

    value = getattr(line.statement, "value", None)
    return depth(value) + isinstance(line.statement, ast.AugAssign) if value else 0
