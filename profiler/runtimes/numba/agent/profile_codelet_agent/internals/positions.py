"""Works out from Numba's IR where in the user's source each statement belongs."""

from __future__ import annotations

import dis
from typing import Any

from ..origin import Origin, Position
from ..sources import Sources, definition_line
from ..symbols import ARRAY_EXPRESSION, PARALLEL_BODY, STENCIL
from .call_sites import call_site

_GENERATED_FILE = "<string>"
_JITCLASS_ENTRIES = ("method", "accessor", "mutator", "ctor")


class FunctionPositions:
    """Follows one lowerer. Code that Numba generates belongs to the line that it was made for."""

    def __init__(
        self,
        lowerer: Any,
        sources: Sources,
        parent: FunctionPositions | None,
        stencil: Origin | None,
    ) -> None:
        self._lowerer = lowerer
        self._sources = sources
        identity = lowerer.func_ir.func_id
        name = lowerer.fndesc.qualname
        self._generated = name.startswith((PARALLEL_BODY, ARRAY_EXPRESSION, STENCIL))
        self._is_entry = identity.filename == _GENERATED_FILE and name in _JITCLASS_ENTRIES
        self._own_lines = _lines_of(identity.code)
        self.origin = Origin(
            name,
            ", ".join(map(_type_name, lowerer.fndesc.argtypes)),
            sources.name(identity.filename),
            definition_line(identity.filename, identity.firstlineno),
            options=_options(lowerer),
        )
        if stencil is not None and name.startswith(STENCIL):
            self.origin = stencil._replace(
                signature=self.origin.signature, options=self.origin.options
            )
            self._own_lines = range(stencil.line, 2**31)
        elif parent is not None and self._generated:
            role = parent._parallel_role() if name.startswith(PARALLEL_BODY) else "array expression"
            here = parent.current()
            self.origin = parent.origin._replace(role=role, line=here.call_line or here.line)
            self._own_lines = parent._own_lines
        self._call_lines = self._find_call_lines()

    @property
    def function(self) -> Any:
        return self._lowerer.builder.function

    def is_entry(self, function: Any) -> bool:
        """Whether this is the stub through which Python calls a method of a jitclass."""
        return self._is_entry and function is self.function

    def starts_generator(self, function: Any) -> bool:
        lowerer = self._lowerer
        return lowerer.generator_info is not None and function.name == lowerer.fndesc.mangled_name

    def current(self) -> Position:
        loc = self._lowerer.loc
        if self._is_scaffolding(loc):
            return Position(self.origin.file, self.origin.line)
        if self._is_own(loc):
            return Position(self.origin.file, loc.line)
        site = call_site(loc)
        while site is not None and not self._is_own(site):
            site = call_site(site)
        call_line = self._call_lines.get(id(loc), self.origin.line) if site is None else site.line
        return Position(self._sources.name(loc.filename), loc.line, call_line)

    def _is_scaffolding(self, loc: Any) -> bool:
        if not getattr(loc, "line", None) or loc.line < 0:
            return True
        return self._generated and loc.filename == _GENERATED_FILE != self.origin.file

    def _is_own(self, loc: Any) -> bool:
        if self._is_scaffolding(loc):
            return False
        return loc.line in self._own_lines and self._sources.name(loc.filename) == self.origin.file

    def _find_call_lines(self) -> dict[int, int]:
        """For each statement pasted in from elsewhere, the last own line on the way to it."""
        blocks = self._lowerer.blocks
        call_lines: dict[int, int] = {}
        pending, seen = [(self._lowerer.firstblk, self.origin.line)], set()
        while pending:
            label, line = pending.pop()
            if label in seen:
                continue
            seen.add(label)
            for statement in blocks[label].body:
                if self._is_own(statement.loc):
                    line = statement.loc.line
                else:
                    call_lines.setdefault(id(statement.loc), line)
            pending.extend((target, line) for target in blocks[label].terminator.get_targets())
        return call_lines

    def _parallel_role(self) -> str:
        loc = self._lowerer.loc
        statements = (each for block in self._lowerer.blocks.values() for each in block.body)
        patterns = (getattr(each, "patterns", ()) for each in statements if each.loc is loc)
        is_prange = any(pattern[:2] == ("prange", "user") for each in patterns for pattern in each)
        return "prange" if is_prange else "parallel loop"


def stencil_origin(stencil: Any, sources: Sources) -> Origin:
    kernel = stencil.kernel_ir.func_id
    line = definition_line(kernel.filename, kernel.firstlineno)
    return Origin(kernel.func_qualname, "", sources.name(kernel.filename), line, "stencil")


def _lines_of(code: Any) -> range:
    """With those of the closures and comprehensions inside, which Numba pastes in."""
    lines = [line for _, line in dis.findlinestarts(code) if line]
    inner = [_lines_of(each)[-1] for each in code.co_consts if hasattr(each, "co_code")]
    return range(code.co_firstlineno, max([code.co_firstlineno, *lines, *inner]) + 1)


def _type_name(numba_type: Any) -> str:
    """As in a signature: `float32[:, ::1]`."""
    from numba.core import types
    from numba.core.types.misc import ClassInstanceType

    if isinstance(numba_type, types.Array) and numba_type.ndim:
        axes = [":"] * numba_type.ndim
        if numba_type.layout in "CF":
            axes[-1 if numba_type.layout == "C" else 0] = "::1"
        prefix = "" if numba_type.mutable else "readonly "
        return f"{prefix}{numba_type.dtype}[{', '.join(axes)}]"
    if isinstance(numba_type, ClassInstanceType):
        return str(numba_type.classname)
    if isinstance(numba_type, types.Dispatcher):
        return str(numba_type.dispatcher.py_func.__name__)
    return str(numba_type).replace("<iv=None>", "")


def _options(lowerer: Any) -> str:
    """The row's Compilation Options."""
    import numba

    flags = lowerer.flags
    fastmath = sorted(getattr(flags.fastmath, "flags", ()))
    return " ".join(
        [
            f"Numba {numba.__version__} -O{int(numba.config.OPT)}",
            f"-mcpu={lowerer.context.codegen().magic_tuple()[1]}",
            f"fastmath={True if fastmath == ['fast'] else ','.join(fastmath) or False}",
            f"boundscheck={bool(lowerer.context.enable_boundscheck)}",
            f"error_model={flags.error_model}",
            *(["debug=True"] if flags.debuginfo else []),
        ]
    )
