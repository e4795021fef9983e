"""Hooks the step from Numba's IR to LLVM's, to add lines and origins. No flag is changed."""

from __future__ import annotations

from contextlib import ExitStack, contextmanager
from typing import Any, ContextManager, Iterator, Protocol

from ..line_table import LineTable, check_line_tables, note_origin
from ..origin import Origin
from ..sources import Sources
from ..symbols import unwrap
from . import replaced
from .call_sites import keeping_call_sites
from .positions import FunctionPositions, stencil_origin


class Recorder(Protocol):
    """What the hooks need of the agent."""

    sources: Sources

    def guard(self, feature: str) -> ContextManager[None]: ...
    def origin_of(self, symbol: str) -> Origin | None: ...
    def remember(self, symbol: str, origin: Origin) -> None: ...


@contextmanager
def adding_lines(recorder: Recorder) -> Iterator[None]:
    from numba.core.codegen import JITCodeLibrary
    from numba.core.lowering import BaseLower
    from numba.stencils.stencil import StencilFunc

    check_line_tables()
    hooks = _Hooks(recorder)
    with ExitStack() as stack:
        stack.enter_context(replaced(JITCodeLibrary, "add_ir_module", hooks.add_ir_module))
        stack.enter_context(replaced(StencilFunc, "_stencil_wrapper", hooks.compile_stencil))
        stack.enter_context(replaced(BaseLower, "lower", hooks.lower))
        with recorder.guard("calls"):
            stack.enter_context(keeping_call_sites(lambda: recorder.guard("calls")))
        yield


class _Hooks:
    """Numba's compiler lock lets one thread at a time in here, but for `compile_stencil`."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._lowering: list[FunctionPositions] = []
        self._stencils: list[Origin] = []

    def lower(self, original: Any, lowerer: Any, *args: Any, **kwargs: Any) -> Any:
        from numba.core.codegen import JITCodeLibrary

        depth = len(self._lowering)
        with self._recorder.guard("lines"):
            # Code for a GPU, or for a file, is none of our business.
            if isinstance(lowerer.library, JITCodeLibrary):
                self._prepare(lowerer)
        try:
            return original(lowerer, *args, **kwargs)
        finally:
            del self._lowering[depth:]

    def _prepare(self, lowerer: Any) -> None:
        parent = self._lowering[-1] if self._lowering else None
        stencil = self._stencils[-1] if self._stencils else None
        positions = FunctionPositions(lowerer, self._recorder.sources, parent, stencil)
        self._lowering.append(positions)
        if not hasattr(lowerer.debuginfo, "adds_lines"):
            lowerer.debuginfo = _LineMarker(lowerer.debuginfo, positions, self._recorder)

    def compile_stencil(self, original: Any, stencil: Any, *args: Any, **kwargs: Any) -> Any:
        from numba.core.compiler_lock import global_compiler_lock

        with global_compiler_lock:
            depth = len(self._stencils)
            with self._recorder.guard("lines"):
                self._stencils.append(stencil_origin(stencil, self._recorder.sources))
            try:
                return original(stencil, *args, **kwargs)
            finally:
                del self._stencils[depth:]

    def add_ir_module(self, original: Any, library: Any, module: Any) -> Any:
        with self._recorder.guard("lines"):
            for function in module.functions:
                if function.blocks and "dbg" not in function.metadata:
                    self._describe_wrapper(function)
        return original(library, module)

    def _describe_wrapper(self, function: Any) -> None:
        """A function that is inlined into one without lines would lose its own."""
        origin = self._wrapper_origin(function)
        if origin is not None:
            LineTable(function, origin).fill(calls_only=False)
            note_origin(function, origin)

    def _wrapper_origin(self, function: Any) -> Origin | None:
        wrapped, role = unwrap(function.name)
        if not role and self._lowering and self._lowering[-1].is_entry(function):
            callees = (self._recorder.origin_of(each.name) for each in function.module.functions)
            method = next((found for found in callees if found and "." in found.qualname), None)
            return method and method._replace(stub=True)
        origin = self._recorder.origin_of(wrapped) if role else None
        if origin is None:
            return None
        if origin.role and role != "scheduler":
            return origin._replace(stub=True)
        return origin._replace(role=role)


class _LineMarker:
    """Stands in for the lowerer's debug-info builder, which is idle unless the user wants it."""

    adds_lines = True

    def __init__(self, builder: Any, positions: FunctionPositions, recorder: Recorder) -> None:
        from numba.core.debuginfo import DummyDIBuilder

        self._builder = builder
        self._idle = isinstance(builder, DummyDIBuilder)
        self._positions = positions
        self._recorder = recorder
        self._table: LineTable | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._builder, name)

    def mark_subprogram(self, *args: Any, **kwargs: Any) -> None:
        self._builder.mark_subprogram(*args, **kwargs)
        with self._recorder.guard("lines"):
            function, origin = self._positions.function, self._positions.origin
            if self._positions.starts_generator(function):
                origin = origin._replace(stub=True)
            if not self._positions.is_entry(function):
                note_origin(function, origin)
                self._recorder.remember(function.name, origin)
                self._table = LineTable(function, origin) if self._idle else None

    def mark_location(self, builder: Any, *args: Any, **kwargs: Any) -> None:
        self._builder.mark_location(builder, *args, **kwargs)
        if self._table is not None:
            with self._recorder.guard("lines"):
                builder.debug_metadata = self._table.location(self._positions.current())

    def finalize(self) -> None:
        self._builder.finalize()
        if self._table is not None:
            with self._recorder.guard("lines"):
                self._table.fill(calls_only=True)
