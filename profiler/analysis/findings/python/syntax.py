"""What the source of a script says of its lines and loops."""

import ast
import warnings
from collections.abc import Iterable, Iterator

from profile_codelet.profiler.model.code import SourceFile

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Loop = ast.For | ast.While | Comprehension
Callback = ast.FunctionDef | ast.Lambda

_ARITHMETIC_CALLS = {"abs", "min", "max", "sum", "round", "pow", "float", "int", "len", "append"}
_ARITHMETIC_CALLS |= {"range", "zip", "enumerate", "reversed"}
_NUMERIC_MODULES = {"math", "cmath", "np", "numpy"}
_NOT_ARITHMETIC = (
    *(ast.Dict, ast.Set, ast.DictComp, ast.SetComp, ast.JoinedStr, ast.In, ast.NotIn, ast.With),
    *(ast.Try, ast.Yield, ast.YieldFrom, ast.Await, ast.Delete, ast.Global, ast.Nonlocal),
)


class Script:
    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        self._functions = {it.name: it for it in ast.walk(tree) if isinstance(it, ast.FunctionDef)}
        self._imported = {
            name.asname or name.name
            for it in ast.walk(tree)
            if isinstance(it, ast.ImportFrom) and it.module in _NUMERIC_MODULES
            for name in it.names
        }

    @classmethod
    def of(cls, source: SourceFile | None) -> "Script | None":
        """None unless the profile has all of the text that ran, and this Python can read it."""
        if source is None or source.stale or len(source.lines) != max(source.lines, default=-1):
            return None
        try:
            with warnings.catch_warnings(action="ignore"):
                return cls(ast.parse("\n".join(text for _, text in sorted(source.lines.items()))))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None

    def statement(self, line: int) -> ast.stmt | None:
        """The innermost."""
        return next((it for it in self._around(line) if isinstance(it, ast.stmt)), None)

    def function(self, line: int) -> ast.FunctionDef | None:
        return next((it for it in self._around(line) if isinstance(it, ast.FunctionDef)), None)

    def loops(self, line: int) -> list[Loop]:
        """Those of its function that hold the line, the innermost first."""
        found = []
        for node in self._around(line):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                break
            if isinstance(node, Loop):
                found.append(node)
        return found

    def callback(self, argument: ast.expr) -> Callback | None:
        if isinstance(argument, ast.Name):
            return self._functions.get(argument.id)
        return argument if isinstance(argument, ast.Lambda) else None

    def only_computes(self, code: ast.AST, callers: frozenset[str] = frozenset()) -> bool:
        """Whether it only indexes, compares and does arithmetic, also in the functions it calls."""
        for node in ast.walk(code):
            if isinstance(node, _NOT_ARITHMETIC):
                return False
            if isinstance(node, ast.BinOp) and any(map(_is_text, (node.left, node.right))):
                return False
            if isinstance(node, ast.Call) and not self._call_computes(node, callers):
                return False
        return True

    def _call_computes(self, call: ast.Call, callers: frozenset[str]) -> bool:
        name = called_name(call)
        if isinstance(call.func, ast.Name) and name in self._functions:
            inner = self._functions[name].body
            return name not in callers and all(
                self.only_computes(it, callers | {name}) for it in inner
            )
        is_numeric = not _NUMERIC_MODULES.isdisjoint(names_in(call.func)) or name in self._imported
        return is_numeric or name in _ARITHMETIC_CALLS

    def _around(self, line: int) -> Iterator[ast.AST]:
        """The nodes that hold the line, each before those around it."""
        pending: list[ast.AST] = [self._tree]
        found = []
        while pending:
            for child in ast.iter_child_nodes(pending.pop()):
                if line in lines_of(child) or not hasattr(child, "lineno"):
                    found.append(child)
                    pending.append(child)
        return reversed(found)


def lines_of(node: ast.AST) -> range:
    first = getattr(node, "lineno", 0)
    return range(first, (getattr(node, "end_lineno", None) or first) + 1)


def own_expressions(statement: ast.stmt) -> list[ast.AST]:
    """All nodes of a statement, without the block under it."""
    parts = (it for it in ast.iter_child_nodes(statement) if isinstance(it, ast.expr))
    return [node for part in parts for node in ast.walk(part)]


def called_name(call: ast.Call) -> str:
    """`norm` for `np.linalg.norm(x)`."""
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def calls_in(nodes: Iterable[ast.AST], names: Iterable[str]) -> list[ast.Call]:
    return [it for it in nodes if isinstance(it, ast.Call) and called_name(it) in names]


def names_in(code: ast.AST) -> set[str]:
    return {it.id for it in ast.walk(code) if isinstance(it, ast.Name)}


def changed_in(code: ast.AST) -> set[str]:
    """The variables that it assigns, or stores into."""
    targets = (it for it in ast.walk(code) if isinstance(getattr(it, "ctx", None), ast.Store))
    return {name for it in targets if (name := _base_name(it))}


def has_arithmetic(code: ast.AST) -> bool:
    return any(isinstance(it, ast.BinOp | ast.AugAssign) for it in ast.walk(code))


def is_sequential(loop: Loop) -> bool:
    """Whether an iteration seems to need the one before, other than for a sum or an extreme."""
    if isinstance(loop, ast.While):
        return True
    if not isinstance(loop, ast.For):
        return False
    stored = [it for it in ast.walk(loop) if _is_element(it, ast.Store)]
    arrays, elements = set(map(_base_name, stored)), set(map(ast.unparse, stored))
    for it in ast.walk(loop):
        is_other = _is_element(it, ast.Load) and _base_name(it) in arrays
        if is_other and not any(each.startswith(ast.unparse(it)) for each in elements):
            return True
    uses = sorted(_uses(loop.body), key=lambda it: (it.lineno, isinstance(it.ctx, ast.Store)))
    assigned = {it.id for it in uses if isinstance(it.ctx, ast.Store)}
    assigned |= {_base_name(it.target) for it in ast.walk(loop) if isinstance(it, ast.AugAssign)}
    fresh = names_in(loop.target) | arrays
    for it in uses:
        if isinstance(it.ctx, ast.Store):
            fresh.add(it.id)
        elif it.id in assigned - fresh:
            return True
    return False


def _uses(nodes: Iterable[ast.AST]) -> Iterator[ast.Name]:
    """Without those of a running sum or extreme in its own update, and in comparisons."""
    for node in nodes:
        if isinstance(node, ast.Name):
            yield node
        elif isinstance(node, ast.AugAssign):
            yield from _uses([node.value])
        elif isinstance(node, ast.Assign) and (terms := _terms(node.value)):
            target = ast.unparse(node.targets[0])
            others = [it for it in terms if ast.unparse(it) != target]
            yield from _uses([*others, *node.targets])
        elif not isinstance(node, ast.Compare):
            yield from _uses(ast.iter_child_nodes(node))


def _terms(value: ast.expr) -> list[ast.expr]:
    if isinstance(value, ast.BinOp) and isinstance(value.op, ast.Add):
        return [value.left, value.right]
    return (
        value.args if isinstance(value, ast.Call) and called_name(value) in ("min", "max") else []
    )


def _is_element(node: ast.AST, context: type) -> bool:
    return isinstance(node, ast.Subscript) and isinstance(node.ctx, context)


def _base_name(node: ast.AST) -> str:
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)
