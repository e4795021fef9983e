"""Adds source lines to llvmlite's IR: metadata alone, which leaves the machine code as it is.

Numba's own debug mode also forbids inlining, keeps variables alive and checks bounds.
"""

from __future__ import annotations

from typing import Any

from llvmlite import binding, ir

from .origin import Origin, Position, origin_note

_WARN_ON_CONFLICT = 2
_MODULE_FLAGS = (("Dwarf Version", 4), ("Debug Info Version", 3))


class LineTable:
    """The lines of one IR function."""

    def __init__(self, function: Any, origin: Origin) -> None:
        self._function = function
        self._module = function.module
        self._origin = origin
        self._locations: dict[Position, Any] = {}
        self._pasted_scopes: dict[str, Any] = {}
        self._unit = self._compile_unit()
        self._scope = self._subprogram(origin.qualname, origin.file, origin.line, function.name)
        function.set_metadata("dbg", self._scope)

    def location(self, position: Position) -> Any:
        if position not in self._locations:
            fields = {"line": position.line, "column": 1, "scope": self._scope}
            if position.call_line is not None:
                fields["scope"] = self._pasted_scope(position.file)
                fields["inlinedAt"] = self.location(Position(self._origin.file, position.call_line))
            self._locations[position] = self._module.add_debug_info("DILocation", fields)
        return self._locations[position]

    def fill(self, calls_only: bool) -> None:
        """Give instructions without a line the one before. LLVM refuses a call that has none."""
        first = self.location(Position(self._origin.file, self._origin.line))
        for block in self._function.blocks:
            known = (each.metadata["dbg"] for each in block.instructions if "dbg" in each.metadata)
            latest = next(known, first)
            for instruction in block.instructions:
                latest = instruction.metadata.get("dbg", latest)
                if not calls_only or isinstance(instruction, ir.CallInstr):
                    instruction.metadata["dbg"] = latest

    def _compile_unit(self) -> Any:
        fields = {
            "language": ir.DIToken("DW_LANG_C"),
            "file": self._file(self._origin.file),
            "producer": self._origin.options,
            "isOptimized": True,
            "runtimeVersion": 0,
            "emissionKind": ir.DIToken("FullDebug"),
        }
        unit = self._module.add_debug_info("DICompileUnit", fields, is_distinct=True)
        if "llvm.dbg.cu" not in self._module.namedmetadata:
            word = ir.IntType(32)
            for name, value in _MODULE_FLAGS:
                flag = [word(_WARN_ON_CONFLICT), name, word(value)]
                self._module.add_named_metadata("llvm.module.flags", flag)
        self._module.add_named_metadata("llvm.dbg.cu", unit)
        return unit

    def _pasted_scope(self, file: str) -> Any:
        if file not in self._pasted_scopes:
            self._pasted_scopes[file] = self._subprogram("inlined", file, 1)
        return self._pasted_scopes[file]

    def _subprogram(self, name: str, file: str, line: int, symbol: str = "") -> Any:
        no_types = {"types": self._module.add_metadata([])}
        fields = {
            "name": name,
            "linkageName": symbol,
            "scope": self._file(file),
            "file": self._file(file),
            "line": line,
            "scopeLine": line,
            "type": self._module.add_debug_info("DISubroutineType", no_types),
            "isDefinition": True,
            "isOptimized": True,
            "unit": self._unit,
        }
        return self._module.add_debug_info("DISubprogram", fields, is_distinct=True)

    def _file(self, path: str) -> Any:
        name = path.encode(errors="replace").decode()
        return self._module.add_debug_info("DIFile", {"filename": name, "directory": ""})


def note_origin(function: Any, origin: Origin) -> None:
    function.module.add_named_metadata("llvm.ident", [origin_note(function.name, origin)])


def check_line_tables() -> None:
    """Raises if this llvmlite or LLVM rejects our metadata, before any user's function meets it."""
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "trial")
    origin = Origin("trial", "", "trial.py", 1)
    table = LineTable(function, origin)
    builder = ir.IRBuilder(function.append_basic_block())
    builder.debug_metadata = table.location(Position("other.py", 1, call_line=2))
    builder.ret_void()
    table.fill(calls_only=False)
    note_origin(function, origin)
    parsed = binding.parse_assembly(str(function.module))
    parsed.verify()
    if "inlinedAt" not in str(parsed):
        raise RuntimeError("LLVM dropped the line table")
