"""Gives sampled loops the compiler's remarks, from the files that belong to their build."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from profile_codelet.profiler.analysis.codemap.remark_matching import RemarkMatcher, operations_in
from profile_codelet.profiler.binary.binary import Binary
from profile_codelet.profiler.binary.function_source import FunctionSource
from profile_codelet.profiler.model.code import Function, SampledFunction
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.remarks import Remark
from profile_codelet.profiler.objfile.errors import DAMAGE
from profile_codelet.profiler.objfile.library_sources import is_own_file
from profile_codelet.profiler.remarks import flags
from profile_codelet.profiler.remarks.decisions import RemarksFile
from profile_codelet.profiler.remarks.freshness import is_same_size, why_stale
from profile_codelet.profiler.remarks.given import GivenRemarks
from profile_codelet.profiler.remarks.reader import read_remarks
from profile_codelet.profiler.remarks.search import (
    RecordSearch,
    Unit,
    by_likelihood,
    is_named_after,
)

_READ_FROM_SHARE = 0.01  # Of the run, in a unit's functions with sampled loops.
_MAX_WARNINGS = 3
_Remarks = dict[int, tuple[Remark, ...]]
"""By the index of a sampled function."""


class _Member(NamedTuple):
    """A sampled function of a unit."""

    number: int
    function: Function
    binary: Binary
    source: FunctionSource
    loops: Collection[int]
    share: float


class RemarkCollector:
    def __init__(self, given: GivenRemarks) -> None:
        self._given = given
        self._units: dict[Unit, list[_Member]] = defaultdict(list)
        self._built_unix_s: dict[str, float] = {}
        self._symbols: set[str] = set()
        self._search = RecordSearch()
        self._files: dict[str, RemarksFile | None] = {}
        self._used: set[str] = set()
        self._problems: dict[str, str] = {}

    def add(
        self,
        index: int,
        sampled: SampledFunction,
        binary: Binary,
        built_unix_s: float,
        loops: Collection[int],
        share: float,
    ) -> None:
        """`loops` are the ids of those with samples of their own."""
        function, producer = sampled.function, sampled.function.producer or ""
        is_users = sampled.category == "Exe" and not is_own_file(binary.image.path)
        may_be_found = flags.may_have_written_record(producer) or flags.named_outputs(producer)
        if not (is_users and flags.compiler_of(producer) and (may_be_found or self._given.paths)):
            return
        try:
            if not (source := binary.source_of(function)):
                return
            unit = Unit(binary.image.path, *source.compiled_file(), producer)
        except DAMAGE:
            return
        around = {it.id for it in function.all_loops() if any(i.id in loops for i in it.walk())}
        self._units[unit].append(_Member(index, function, binary, source, around, share))
        self._built_unix_s[unit.binary] = built_unix_s
        self._symbols.add(function.symbol)

    def collect(self) -> _Remarks:
        """Has no entry for a function whose unit's remarks were not found."""
        remarks: _Remarks = {}
        for unit, members in self._units.items():
            if sum(it.share for it in members if it.loops) >= _READ_FROM_SHARE:
                try:
                    remarks |= self._of_unit(unit, members)
                except DAMAGE:
                    continue
        return remarks

    def warnings(self) -> list[str]:
        problems = list(self._problems.values())
        if (more := len(problems) - _MAX_WARNINGS) > 1:
            problems[_MAX_WARNINGS:] = [f"{more} more files of remarks were left out."]
        if self._given.paths and self._used.isdisjoint(self._given.paths) and not problems:
            return [
                "--remarks has nothing on the hot loops. It must come from the build that ran, "
                "made with -g."
            ]
        return problems

    def _of_unit(self, unit: Unit, members: list[_Member]) -> _Remarks:
        """From the first group of files that has any of the unit."""
        for paths in self._candidates(unit):
            stale: dict[str, str] = {}
            found: dict[str, _Remarks] = {}
            for path in paths:
                remarks = self._read(path)
                matchers = [(it, _matcher(remarks, unit, it)) for it in members] if remarks else []
                covered = [(member, matcher) for member, matcher in matchers if matcher]
                if not (remarks and covered):
                    continue
                if why := self._why_stale(path, remarks, unit, [member for member, _ in covered]):
                    problems = self._problems if path in self._given.files else stale
                    problems[path] = f"The remarks in {path} are left out, because {why}. Rebuild."
                else:
                    found[path] = {it.number: matcher.remarks(it.loops) for it, matcher in covered}
            if found:
                return self._agreed(unit, found)
            if stale:  # A less likely file would be that of another target.
                self._problems |= stale
                break
        return {}

    def _candidates(self, unit: Unit) -> Iterator[list[str]]:
        """Groups of equally likely files. Folders are listed only when their turn comes."""
        yield from ([path] for path in self._given.files if not self._is_log(path))
        yield from by_likelihood(unit, (p for p in self._given.records if is_named_after(unit, p)))
        yield [path for path in self._given.files if self._is_log(path)]
        if flags.may_have_written_record(unit.producer):
            yield from by_likelihood(unit, self._search.near(unit))
        folder = os.path.join(os.path.dirname(unit.binary), unit.build_folder)
        named = (os.path.join(folder, name) for name in flags.named_outputs(unit.producer))
        yield [os.path.normpath(path) for path in named if os.path.isfile(path)]

    def _is_log(self, path: str) -> bool:
        remarks = self._read(path)
        return remarks is not None and remarks.symbols is None

    def _read(self, path: str) -> RemarksFile | None:
        if path not in self._files:
            self._files[path] = None
            try:
                self._files[path] = read_remarks(Path(path), self._symbols)
            except UserError as error:
                self._problems[path] = f"Remarks are left out: {error}."
        return self._files[path]

    def _why_stale(
        self, path: str, remarks: RemarksFile, unit: Unit, members: list[_Member]
    ) -> str | None:
        loops = (loop for it in members for loop in it.function.all_loops())
        sources = {loop.source.file for loop in loops if loop.source}
        sources.add(os.path.join(unit.build_folder, unit.source))
        if why := why_stale(path, remarks, unit, self._built_unix_s[unit.binary], sorted(sources)):
            return why
        for member in members:
            recorded = remarks.instruction_counts.get(member.function.symbol)
            if member.loops and recorded and not _has_about(recorded, member):
                return f"they describe other code for {member.function.name}"
        return None

    def _agreed(self, unit: Unit, found: Mapping[str, _Remarks]) -> _Remarks:
        """Two targets may compile one source in different ways."""
        self._used.update(found)
        agreed: _Remarks = {}
        for path, remarks in found.items():
            for index, own in remarks.items():
                if own and agreed.setdefault(index, own) != own:
                    self._problems[path] = (
                        f"Several files have differing remarks on {unit.source}, such as {path}. "
                        "Name this build's with --remarks."
                    )
                    return {}
        return {member.number: () for member in self._units[unit]} | agreed


def _matcher(remarks: RemarksFile, unit: Unit, member: _Member) -> RemarkMatcher | None:
    """None unless the file covers the function. Another unit may have one of the same name."""
    compiler, symbol = flags.compiler_of(unit.producer), member.function.symbol
    own = [
        it for it in remarks.decisions if it.symbol in (None, symbol) and it.compiler == compiler
    ]
    matcher = RemarkMatcher(member.binary, member.function, member.source, own)
    is_silent = not own and symbol in (remarks.symbols or ()) and symbol != "main"
    return matcher if is_silent or (own and matcher.has_decisions_on_its_code) else None


def _has_about(instructions: int, member: _Member) -> bool:
    """Telling the filler apart is slow, and there is seldom enough of it to matter."""
    binary, ranges = member.binary, member.function.ranges
    if is_same_size(instructions, sum(len(binary.instruction_starts(span)) for span in ranges)):
        return True
    return is_same_size(instructions, sum(it.kind != "nop" for it in operations_in(binary, ranges)))
