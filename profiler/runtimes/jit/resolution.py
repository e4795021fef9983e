"""Moves a capture's frames from anonymous memory to the functions that lay there."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Set
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from profile_codelet.profiler.isa.branches import CALLS
from profile_codelet.profiler.isa.protocol import InstructionSet
from profile_codelet.profiler.model.recording import Capture, Module, ModuleImage
from profile_codelet.profiler.model.states import Site
from profile_codelet.profiler.objfile.elf_writer import CODE_OFFSET
from profile_codelet.profiler.runtimes import marks
from profile_codelet.profiler.runtimes.jit import notes
from profile_codelet.profiler.runtimes.jit.copies import ProcessCode
from profile_codelet.profiler.runtimes.jit.entries import DebugObject, Entry
from profile_codelet.profiler.runtimes.jit.function_copy import FunctionCopy
from profile_codelet.profiler.runtimes.jit.modules import GeneratedFunction, ModuleMaker
from profile_codelet.profiler.runtimes.jit.naming import Naming, name_copy, sole_entry

# For these it is only the bytes that are missing, and not the knowledge of what ran.
_WITHOUT_DOUBT = (marks.UNMARKED, marks.DENIED, marks.GONE, marks.OVER_LIMIT, marks.NOT_LIVE)


class Context(NamedTuple):
    """Of a process: its code, where its files are, and the names of its libraries."""

    code: ProcessCode
    like: ModuleImage
    file_names: Set[str]


class _Missing(NamedTuple):
    """Code that was not copied."""

    mark: int
    name: str | None
    pid: int | None


_Owner = GeneratedFunction | DebugObject | _Missing


def resolve(
    capture: Capture,
    isa: InstructionSet,
    contexts: Mapping[int, Context],
    is_foreign: Callable[[int, int], bool],
) -> Capture:
    """`is_foreign` tells of a pid and an address whether another runtime knows the code."""
    recording = capture.recording
    offsets: dict[_Owner, set[int]] = defaultdict(set)
    first_seen: dict[_Owner, Context] = {}

    @cache
    def locate(module: int, offset: int) -> tuple[_Owner, int] | None:
        pid, (address, mark) = recording.modules[module].pid, marks.split(offset)
        if pid is None or pid not in contexts or is_foreign(pid, address):
            return None
        return _locate(contexts[pid].code, pid, address, mark)

    # A function that is only a caller may hold the loop by which its callee's work is counted.
    callers = filter(None, capture.states.sites if capture.states else ())
    for index, offset, *_ in (*recording.frames, *callers):
        if found := locate(index, offset):
            offsets[found[0]].add(found[1])
            first_seen.setdefault(found[0], contexts[recording.modules[index].pid or 0])
    modules, maker = list(recording.modules), ModuleMaker(isa)
    images, gaps, bare_names = dict(capture.images), dict(capture.gaps), dict(capture.bare_names)
    indices = {owner: index for index, owner in enumerate(offsets, len(modules))}
    for owner, index in indices.items():
        code, like, file_names = first_seen[owner]
        if isinstance(owner, _Missing):
            is_unread = owner.mark in (marks.DENIED, marks.GONE)  # Numba may know why.
            module = Module("[anonymous]", "", "anonymous", pid=owner.pid if is_unread else None)
            gaps[index] = notes.not_copied(owner.mark)
            bare_names |= {index: owner.name} if owner.name else {}
        elif isinstance(owner, GeneratedFunction):
            module, images[index] = maker.of_function(owner, offsets[owner], like)
            if owner.name is None:
                gaps[index] = notes.nameless(file_names, bool(code.sources.own()))
        else:
            module, images[index] = maker.of_object(owner, like)
        modules.append(module)

    def moved(site: Site) -> Site | None:
        if (found := locate(*site)) is None:
            is_anonymous = recording.modules[site.module].pid is not None
            return Site(site.module, marks.split(site.offset)[0]) if is_anonymous else site
        owner, offset = found
        shift = CODE_OFFSET * isinstance(owner, GeneratedFunction)
        return Site(indices[owner], offset + shift) if owner in indices else None

    warnings = [note for it in contexts.values() for note in it.code.sources.notes()]
    extended = replace(recording, modules=tuple(modules), warnings=(*recording.warnings, *warnings))
    capture = replace(capture, recording=extended, images=images, gaps=gaps, bare_names=bare_names)
    return capture.with_moved_sites(moved)


def _locate(process: ProcessCode, pid: int, address: int, mark: int) -> tuple[_Owner, int]:
    history = process.history_at(address)
    copy = process.version_at(address, mark) if mark else _caller(history, address)
    if copy:
        naming = Naming(copy.written) if copy.written else name_copy(copy, history, address)
        if naming is None:
            return GeneratedFunction(None, copy.code.data), address - copy.start
        if naming.is_rewritten:
            name = f"{naming.entry.name} [rewritten]"
            return GeneratedFunction(name, copy.code.data), address - copy.start
        return _in_entry(naming.entry, copy, address) or (_Missing(mark, None, pid), address)
    entry = sole_entry(process.sources, address) if mark in _WITHOUT_DOUBT else None
    if entry is None:
        return _Missing(mark, None, pid), address
    return _in_entry(entry, None, address) or (_Missing(mark, entry.name, None), 0)


def _caller(history: list[FunctionCopy], address: int) -> FunctionCopy | None:
    """A return address has no version. Mostly only one of them has a call there."""
    if len(history) > 1:
        history = [
            copy
            for copy in history
            if any(
                it.end == address + 1 and it.flow in CALLS for it in copy.isa.branches(copy.code)
            )
        ]
    return history[0] if history and all(it.shape == history[0].shape for it in history) else None


def _in_entry(entry: Entry, copy: FunctionCopy | None, address: int) -> tuple[_Owner, int] | None:
    if entry.holder and (offset := entry.holder.offset_of(address)) is not None:
        return entry.holder, offset
    if entry.code:
        return GeneratedFunction(entry.name, entry.code, tuple(entry.lines)), address - entry.start
    if copy is None:
        return None
    code = copy.code.cut(max(entry.start, copy.start), min(entry.end, copy.end))
    lines = tuple(it._replace(offset=it.offset + entry.start - code.address) for it in entry.lines)
    return GeneratedFunction(entry.name, code.data, lines), address - code.address
