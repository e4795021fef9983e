"""Matches the compiler's decisions, which stand at source lines, to a function's machine loops."""

import os
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property

from profile_codelet.profiler.binary.binary import Binary
from profile_codelet.profiler.binary.function_source import (
    FunctionSource,
    InlinedCall,
    SourceLine,
    SourcePosition,
)
from profile_codelet.profiler.isa.operation import FLOAT_KINDS, STACK_POINTER, Operation
from profile_codelet.profiler.model.code import AddressRange, Function, Loop, SourceRange
from profile_codelet.profiler.model.remarks import Remark
from profile_codelet.profiler.objfile.library_sources import is_library_source
from profile_codelet.profiler.remarks.decisions import Decision, Location, Reason

MAX_REMARKS_PER_LOOP = 3
_NEAR_LINES, _FAR_LINES = 2, 300
_COMMENT_LINES = 12  # Between a loop's statement and the first of its body.
# What an outer loop is refused for just because it has loops inside.
_NO_NEWS_OF_OUTER_LOOPS = ("control_flow", "trip_count", "other", "access")


def operations_in(binary: Binary, ranges: Iterable[AddressRange]) -> Iterator[Operation]:
    for span in ranges:
        starts, code = binary.instruction_starts(span), binary.code(*span)
        for start, end in zip(starts, [*starts[1:], span[1]], strict=True):
            yield binary.isa.operation(code.cut(start, end))


class RemarkMatcher:
    """For one function and one file's decisions. Raises one of DAMAGE for a damaged binary."""

    def __init__(
        self,
        binary: Binary,
        function: Function,
        source: FunctionSource,
        decisions: Iterable[Decision],
    ) -> None:
        self._binary, self._source = binary, source
        self._build_folder = source.compiled_file()[0]
        self._loops = {it.id: (it, it.source) for it in function.all_loops() if it.source}
        self._files = {at.file for _, at in self._loops.values()}
        self._positions = cache(self._read_positions)
        self._candidates = cache(self._find_candidates)
        self._path_of = cache(self._resolve)
        self._decisions: dict[SourceLine, list[Decision]] = defaultdict(list)
        for decision in decisions:
            self._decisions[self._users_place(decision)].append(decision)

    @property
    def has_decisions_on_its_code(self) -> bool:
        if any(place.file in self._files for place in self._decisions):
            return True
        return any(self._in_library(loop) for loop, _ in self._loops.values())

    def remarks(self, loop_ids: Container[int]) -> tuple[Remark, ...]:
        remarks: list[Remark] = []
        for loop, source in self._loops.values():
            if loop.id in loop_ids:
                unclaimed = (
                    copies
                    for place, copies in self._candidates(loop.id).items()
                    if not self._is_claimed(place, loop, source)
                )
                remarks += self._remarks_of(loop, source, next(unclaimed, self._in_library(loop)))
        return tuple(remarks)

    def _find_candidates(self, loop_id: int) -> dict[SourceLine, list[Decision]]:
        """The decisions that may be this loop's, those nearest to its statement first."""
        loop, source = self._loops[loop_id]
        candidates = {}
        for place in sorted(_window(source), key=lambda at: _misfit(source, at)):
            distance = abs(place.number - source.line)
            copies = [
                it
                for it in self._decisions.get(place, ())
                if _may_concern(it, loop, distance) and self._is_inlined_as(loop, it)
            ]
            if copies and distance > _NEAR_LINES and not self._has_vector_part(loop, source):
                copies = [it for it in copies if not it.is_vectorised]
            # gcc may put an OpenMP nest's loops all at one statement of the body.
            copies = [it for it in copies if it.is_outer in (None, bool(loop.children))] or copies
            if copies:
                candidates[place] = copies
        return candidates

    @cached_property
    def _loops_near(self) -> dict[SourceLine, list[int]]:
        near = defaultdict(list)
        for loop, source in self._loops.values():
            for place in _window(source):
                near[place].append(loop.id)
        return near

    def _is_claimed(self, place: SourceLine, loop: Loop, source: SourceRange) -> bool:
        """By a loop that has none nearer, and is nearer to it, or as near and inside this one."""
        inside = {inner.id for inner in loop.walk()} - {loop.id}
        own = _misfit(source, place)
        for other, at in (self._loops[near] for near in self._loops_near[place]):
            is_same_statement = not (other.children or loop.children) and _overlap(at, source)
            if not is_same_statement and next(iter(self._candidates(other.id)), None) == place:
                theirs = _misfit(at, place)
                if theirs < own or (theirs == own and other.id in inside):
                    return True
        return False

    def _in_library(self, loop: Loop) -> list[Decision]:
        """A loop of an inlined `std::transform` stands at the user's call, its remark doesn't."""
        lines = () if loop.children else {position.line for position in self._positions(loop.id)}
        places = [at for at in lines if at in self._decisions and is_library_source(at.file)]
        copies = self._decisions[places[0]] if len(places) == 1 else []
        # A log can't say which of the program's uses of the header it means.
        return [it for it in copies if it.symbol]

    def _remarks_of(self, loop: Loop, source: SourceRange, copies: list[Decision]) -> list[Remark]:
        if len({it.is_vectorised for it in copies}) > 1:
            is_vector = self._has_vector_part(loop, source)
            copies = [it for it in copies if it.is_vectorised == is_vector]
        if not copies:
            return []
        copies = [it for it in copies if it.is_outer == bool(loop.children)] or copies
        # The last, because gcc adds each build's lines to those of the builds before.
        decision = copies[-1]
        reasons = list(decision.reasons)
        if len({it.reasons[0].cause for it in copies}) > 1:
            # Which copy this is can't be told, so no advice may rest on the cause.
            reasons = [replace(it.reasons[0], cause="other") for it in reversed(copies)]
        if loop.children:
            reasons = [it for it in reasons if it.cause not in _NO_NEWS_OF_OUTER_LOOPS]
        distinct: dict[str, Reason] = {}
        for reason in reasons:
            distinct.setdefault(reason.text, reason)
        kept = list(distinct.values())[:MAX_REMARKS_PER_LOOP]
        return [self._remark(loop, source, decision, reason) for reason in kept]

    def _remark(
        self, loop: Loop, source: SourceRange, decision: Decision, reason: Reason
    ) -> Remark:
        places = [self._place(reason.blamed)] if reason.blamed else []
        places += [self._users_place(decision), SourceLine(source.file, source.line)]
        at = next((it for it in places if it.number and not is_library_source(it.file)), places[-1])
        return Remark(
            loop.id, decision.is_vectorised, reason.text, reason.cause, at.file, at.number
        )

    def _has_vector_part(self, loop: Loop, source: SourceRange) -> bool:
        """A remainder is scalar, and belongs to a loop that was vectorised all the same."""
        statement, calls = SourceLine(source.file, source.line), self._calls_to(loop, source)
        parts = (
            other
            for other, at in (self._loops[near] for near in self._loops_near[statement])
            if other is loop or (_overlap(at, source) and self._calls_to(other, at) & calls)
            if bool(other.children) == bool(loop.children)
        )
        return any(
            _is_packed(it) for part in parts for it in operations_in(self._binary, part.ranges)
        )

    def _calls_to(self, loop: Loop, source: SourceRange) -> frozenset[tuple[InlinedCall, ...]]:
        """Tells the inlined copies of a loop apart."""
        return frozenset(
            it.calls
            for it in self._positions(loop.id)
            if it.line.file == source.file and source.first <= it.line.number <= source.last
        )

    def _is_inlined_as(self, loop: Loop, decision: Decision) -> bool:
        sites = [self._place(site) for site in decision.call_sites]
        return not sites or any(
            [call.site for call in position.calls[: len(sites)]] == sites
            for position in self._positions(loop.id)
        )

    def _users_place(self, decision: Decision) -> SourceLine:
        places = [self._place(at) for at in (decision.location, *reversed(decision.call_sites))]
        return next((at for at in places if not is_library_source(at.file)), places[0])

    def _place(self, location: Location) -> SourceLine:
        return SourceLine(self._path_of(location.file), location.line)

    def _resolve(self, name: str) -> str:
        """The path that DWARF has for the file; -ffile-prefix-map changes only one of the two."""
        path = os.path.normpath(os.path.join(self._build_folder, name))
        if path in self._files:
            return path
        namesakes = [it for it in self._files if os.path.basename(it) == os.path.basename(path)]
        if not all(map(os.path.exists, namesakes)):
            return namesakes[0] if len(namesakes) == 1 else path
        if os.path.exists(path):
            return next((it for it in namesakes if os.path.samefile(it, path)), path)
        tail = "/" + os.path.normpath(name).replace("../", "").lstrip("/")
        return next((it for it in namesakes if it.endswith(tail)), path)

    def _read_positions(self, loop_id: int) -> frozenset[SourcePosition]:
        ranges = self._loops[loop_id][0].ranges
        return frozenset(run[2] for span in ranges for run in self._source.runs(*span))


def _is_packed(operation: Operation) -> bool:
    """Scalar code uses whole registers too, but for copies, spills and masks of constants."""
    access = operation.access
    streams = access is not None and bool(access.registers - {STACK_POINTER})
    computes = operation.lanes > 1 and operation.kind in FLOAT_KINDS
    return computes or (streams and operation.vector_bits > 0)


def _window(source: SourceRange) -> list[SourceLine]:
    """The statement may have no code of its own in the loop, and then lies before `first`."""
    first = max(min(source.first, source.line) - _COMMENT_LINES, source.line - _FAR_LINES)
    last = min(max(source.last, source.line + _NEAR_LINES), source.line + _FAR_LINES)
    return [SourceLine(source.file, number) for number in range(first, last + 1)]


def _overlap(one: SourceRange, other: SourceRange) -> bool:
    return one.first <= other.last and other.first <= one.last


def _misfit(source: SourceRange, place: SourceLine) -> tuple[bool, int]:
    """A line past a loop's end is more likely the next loop's."""
    return place.number > source.last, abs(place.number - source.line)


def _may_concern(decision: Decision, loop: Loop, distance: int) -> bool:
    """clang takes only innermost loops, and names their statement. gcc may name any line."""
    if decision.compiler == "clang":
        return not loop.children and distance <= _NEAR_LINES
    if loop.children and decision.is_outer is not None:
        return decision.is_outer and distance <= _NEAR_LINES
    return not loop.children or distance <= (0 if decision.is_vectorised else _NEAR_LINES)
