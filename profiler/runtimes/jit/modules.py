"""Makes a module, with an ELF file as its image, of each generated function."""

import hashlib
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from profile_codelet.profiler.isa.branches import Code
from profile_codelet.profiler.isa.protocol import InstructionSet
from profile_codelet.profiler.isa.registers import HOST_ARCHITECTURE
from profile_codelet.profiler.isa.sweep import sweep
from profile_codelet.profiler.model.recording import Module, ModuleImage
from profile_codelet.profiler.objfile.elf_writer import CodeLine, function_file
from profile_codelet.profiler.objfile.names import NAMELESS_GENERATED
from profile_codelet.profiler.runtimes.jit.entries import DebugObject

_DIGITS = 8
# V8 and LLVM add this to the addresses of lines, to make up for a fault of `perf inject`.
LINE_SHIFT = 0x40


class GeneratedFunction(NamedTuple):
    """The same wherever it lay. `name` is None if nothing names it."""

    name: str | None
    code: bytes
    lines: tuple[CodeLine, ...] = ()


class ModuleMaker:
    """A module is called after its code, so that it has one name in every run."""

    def __init__(self, isa: InstructionSet) -> None:
        self._isa = isa
        self._uses: Counter[str] = Counter()

    def of_function(
        self, function: GeneratedFunction, sampled: Collection[int], like: ModuleImage
    ) -> tuple[Module, ModuleImage]:
        """`sampled` are offsets into its code. `like` says where its sources are."""
        code = self._without_data(Code(0, function.code), sampled)
        module = self._module((function.name or "").encode() + self._isa.shape(code))
        symbol = function.name or NAMELESS_GENERATED + module.name.partition("-")[2]
        lines = placed_lines(self._isa, function.lines, code)
        return module, _image(
            function_file(HOST_ARCHITECTURE, symbol, code.data, lines), module, like
        )

    def of_object(self, holder: DebugObject, like: ModuleImage) -> tuple[Module, ModuleImage]:
        module = self._module(holder.identity)
        return module, _image(holder.content, module, like)

    def _module(self, identity: bytes) -> Module:
        """Functions that differ only in the addresses that they use are numbered."""
        digest = hashlib.sha1(identity, usedforsecurity=False).hexdigest()
        self._uses[digest] += 1
        number = f".{self._uses[digest]}" if self._uses[digest] > 1 else ""
        return Module(f"jit-{digest[:_DIGITS]}{number}", "", "anonymous", digest + number)

    def _without_data(self, code: Code, sampled: Collection[int]) -> Code:
        """Constants within it would be read as instructions, and may be the user's."""
        stretches = [it for function in sweep(self._isa, code) for it in function.stretches]
        data, trap = bytearray(code.data), self._isa.trap
        ends = [0, *(it.end for it in stretches)]
        for start, end in zip(ends, [*(it.start for it in stretches), code.end], strict=True):
            is_padding = self._isa.skip_padding(code.cut(start, end)) == end
            if start < end and not any(start <= offset < end for offset in sampled):
                if end == code.end:
                    del data[start:]
                elif not is_padding:
                    data[start:end] = (trap * (end - start))[: end - start]
        return Code(0, bytes(data))


def placed_lines(isa: InstructionSet, lines: Sequence[CodeLine], code: Code) -> list[CodeLine]:
    """Shifted so that most begin where an instruction does."""
    starts = set(isa.starts(code)) if lines else set()
    shift = max((0, LINE_SHIFT), key=lambda by: sum(it.offset - by in starts for it in lines))
    moved = (it._replace(offset=it.offset - shift) for it in lines)
    return [it for it in moved if 0 <= it.offset < code.end]


def _image(content: bytes, module: Module, like: ModuleImage) -> ModuleImage:
    return ModuleImage(
        content,
        module.name,
        root=like.root,
        working_folder=like.working_folder,
        search=like.search,
        is_generated=True,
    )
