"""Pairs the copied functions with what their runtime said, which may have come much later."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from profile_codelet.profiler.isa.branches import Code
from profile_codelet.profiler.runtimes.jit.entries import Entry
from profile_codelet.profiler.runtimes.jit.function_copy import FunctionCopy, are_alike
from profile_codelet.profiler.runtimes.jit.sources import NameSources


class Naming(NamedTuple):
    """`is_rewritten`: the entry is that of the code which lay there before."""

    entry: Entry
    is_rewritten: bool = False


def name_copy(copy: FunctionCopy, history: Sequence[FunctionCopy], address: int) -> Naming | None:
    """`history` has all the versions at the address, oldest first."""
    versions = [it for it in history if it.sources is copy.sources]
    for sources in copy.sources.lineage():
        found = (_choose(it.covering(address), copy, versions) for it in sources.own())
        if named := list(filter(None, found)):
            return max(named, key=lambda it: (not it.is_rewritten, *_detail(it.entry)))
    return None


def sole_entry(sources: NameSources, address: int) -> Entry | None:
    """For code that was not copied: the entry, if only one function has ever been there."""
    for each in sources.lineage():
        by_source = [found for entries in each.own() if (found := entries.covering(address))]
        if any(len({(it.name, it.start, it.end) for it in found}) > 1 for found in by_source):
            return None
        if by_source:
            return max((found[-1] for found in by_source), key=_detail)
    return None


def _detail(entry: Entry) -> tuple[bool, bool, bool]:
    return entry.holder is not None, bool(entry.lines), entry.code is not None


def _choose(
    entries: Sequence[Entry], copy: FunctionCopy, versions: Sequence[FunctionCopy]
) -> Naming | None:
    place = versions.index(copy)
    since_ns = versions[place - 1].copied_ns if place else -math.inf
    is_last = place + 1 == len(versions)
    until_ns = math.inf if is_last else versions[place + 1].copied_ns
    possible = list(_with_its_code(entries, copy))
    earlier = [it for it in possible if it.known_ns <= copy.copied_ns]
    if earlier and (earlier[-1].known_ns > since_ns or earlier[-1].code):
        return Naming(earlier[-1])
    # A runtime may write late, or only as it exits. Then nothing tells the order but the last.
    later = [it for it in possible if it.known_ns > copy.copied_ns]
    if later and (is_last or later[0].code):
        return Naming(later[0] if later[0].code else later[-1])
    meanwhile = [it for it in later if it.known_ns < until_ns]
    if len(meanwhile) == 1 and (len(later) > 1 or meanwhile[0].known_ns <= copy.checked_ns):
        return Naming(meanwhile[0])
    if len(later) == len(entries) == len(versions):
        return Naming(later[place])
    before = [it for it in entries if it.known_ns <= copy.copied_ns]
    if before and place and versions[place - 1].shape == copy.shape:
        return Naming(before[-1])
    return Naming(before[-1], is_rewritten=True) if before else None


def _with_its_code(entries: Sequence[Entry], copy: FunctionCopy) -> Iterator[Entry]:
    """Leaves out those whose code is known to be another."""
    for entry in entries:
        start, end = max(entry.start, copy.start), min(entry.end, copy.end)
        if entry.code is None:
            yield entry
            continue
        codes = Code(entry.start, entry.code).cut(start, end), copy.code.cut(start, end)
        if are_alike(copy.isa, *codes):
            yield entry
