"""Tells which loops the compiler made of one statement: vector body, remainder and versions."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, permutations
from typing import NamedTuple

from profile_codelet.profiler.binary.blocks import spans_of
from profile_codelet.profiler.binary.control_flow import FlowGraph
from profile_codelet.profiler.binary.extents import Extents
from profile_codelet.profiler.binary.forest import Cycle
from profile_codelet.profiler.binary.function_source import FunctionSource
from profile_codelet.profiler.binary.places import LoopPlace
from profile_codelet.profiler.isa.operation import FLOAT_KINDS, STACK_POINTER, Operation
from profile_codelet.profiler.isa.protocol import InstructionSet
from profile_codelet.profiler.model.code import LoopPart

_MOST_PARTS = 32
"""More loops than this on one line come from a macro or a generator."""
_INSTRUCTIONS_JUDGED = 200
_BLOCKS_FOLLOWED = 200
_REMAINDER_SIZE = 0.7
"""Of the code of an unrolled loop, at most."""


class Part(NamedTuple):
    kind: LoopPart
    main: int  # The header of the main part.


class _Shape(NamedTuple):
    vector_bits: int  # 0 for scalar code.
    code_bytes: int
    is_innermost: bool

    def does_less_than(self, other: "_Shape") -> bool:
        if self.is_innermost != other.is_innermost:
            return False
        if self.vector_bits != other.vector_bits:
            return self.vector_bits < other.vector_bits
        return self.code_bytes <= _REMAINDER_SIZE * other.code_bytes


class LoopParts:
    """For the loops of one function. Only siblings are parts of one another."""

    def __init__(
        self,
        graph: FlowGraph,
        source: FunctionSource,
        extents: Extents,
        isa: InstructionSet,
        places: Mapping[int, LoopPlace],
    ) -> None:
        self._graph, self._source, self._extents, self._isa = graph, source, extents, isa
        self._places = places
        self._vector_bits: dict[int, int] = {}
        self._decoded: dict[bytes, Operation] = {}  # Loops repeat one another's instructions.

    def find(self, cycles: Sequence[Cycle], parent: Cycle | None = None) -> dict[int, Part]:
        """By header."""
        parts: dict[int, Part] = {}
        by_statement = defaultdict(list)
        for cycle in cycles:
            parts |= self.find(cycle.children, cycle)
            if place := self._places.get(cycle.header):
                by_statement[place.origin].append(cycle)
        for alike in by_statement.values():
            if 1 < len(alike) <= _MOST_PARTS:
                for copies in self._split_by_column(alike):
                    parts |= self._name(copies, parent) if len(copies) > 1 else {}
        return parts

    def _split_by_column(self, cycles: list[Cycle]) -> list[list[Cycle]]:
        """Two loops on one line have their code in different columns."""
        if all(self._places[cycle.header].is_alone_on_line for cycle in cycles):
            return [cycles]
        groups: list[tuple[set[tuple[int, int]], list[Cycle]]] = []
        for cycle in cycles:
            columns = self._columns(cycle)
            for known, members in groups:
                if 2 * len(known & columns) >= min(len(known), len(columns)):
                    members.append(cycle)
                    break
            else:
                groups.append((columns, [cycle]))
        return [members for _, members in groups]

    def _name(self, copies: list[Cycle], parent: Cycle | None) -> dict[int, Part]:
        shapes = {cycle.header: self._shape(cycle) for cycle in copies}
        reached = {cycle.header: self._reached(cycle, parent) for cycle in copies}
        in_turn = [(a, b) for a, b in permutations(shapes, 2) if b in reached[a]]
        # All of a macro's loops have one column. Then only a remainder can follow its loop.
        is_certain = self._places[copies[0].header].is_alone_on_line or all(
            len(self._columns(cycle)) > 1 for cycle in copies
        )
        if not is_certain and not all(shapes[b].does_less_than(shapes[a]) for a, b in in_turn):
            return {}
        remainders = {
            less
            for pair in in_turn
            for less, more in permutations(pair)
            if shapes[less].does_less_than(shapes[more])
        }
        main = max(copies, key=lambda cycle: shapes[cycle.header]).header

        def kind(cycle: Cycle) -> LoopPart:
            if cycle.header in remainders:
                return "remainder"
            is_vector = shapes[cycle.header].vector_bits and not cycle.children
            return "vector body" if is_vector else "version"

        return {cycle.header: Part(kind(cycle), main) for cycle in copies}

    def _columns(self, cycle: Cycle) -> set[tuple[int, int]]:
        spans = spans_of(self._graph.blocks, cycle.nodes)
        return set().union(*(self._source.columns(*span) for span in spans))

    def _reached(self, cycle: Cycle, parent: Cycle | None) -> set[int]:
        """The blocks that can run soon after it, in the same iteration of the loop around it."""
        reached, pending = {cycle.header}, [cycle.header]
        for block in islice(pending, _BLOCKS_FOLLOWED):
            for to in self._graph.successors[block]:
                is_inside = parent is None or (to in parent.nodes and to != parent.header)
                if is_inside and to not in reached:
                    reached.add(to)
                    pending.append(to)
        return reached

    def _shape(self, cycle: Cycle) -> _Shape:
        innermost = (it for it in cycle.walk() if not it.children)
        spans = spans_of(self._graph.blocks, cycle.nodes)
        size = sum(end - start for start, end in spans)
        return _Shape(max(map(self._width, innermost)), size, not cycle.children)

    def _width(self, cycle: Cycle) -> int:
        """That of most of its arithmetic, or else of its accesses: scalar code copies vectors."""
        if cycle.header not in self._vector_bits:
            operations = list(islice(self._operations(cycle), _INSTRUCTIONS_JUDGED))
            work = (
                [it for it in operations if it.kind in FLOAT_KINDS]
                or [it for it in operations if it.kind == "vector_integer"]
                or [
                    it
                    for it in operations
                    if it.access and STACK_POINTER not in it.access.registers
                ]
            )
            counts = Counter(operation.vector_bits for operation in work)
            self._vector_bits[cycle.header] = max(counts, key=lambda n: (counts[n], n), default=0)
        return self._vector_bits[cycle.header]

    def _operations(self, cycle: Cycle) -> Iterator[Operation]:
        for span in spans_of(self._graph.blocks, cycle.nodes):
            code = self._extents.code(*span)
            starts = self._isa.starts(code)
            for start, end in zip(starts, [*starts[1:], code.end], strict=False):
                instruction = code.cut(start, end)
                if (encoding := bytes(instruction.data)) not in self._decoded:
                    self._decoded[encoding] = self._isa.operation(instruction)
                yield self._decoded[encoding]
