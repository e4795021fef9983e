"""The values that one iteration leaves to the next in registers and fixed places in memory."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from profile_codelet.profiler.analysis.work.dependence.nest import NestCode, Step
from profile_codelet.profiler.binary.induction.forms import Form
from profile_codelet.profiler.binary.induction.regions import Region
from profile_codelet.profiler.isa.branches import Flow
from profile_codelet.profiler.isa.operation import FLAGS, FLOAT_KINDS, MEMORY, Operation
from profile_codelet.profiler.model.work import DependenceKind

_Location = Hashable
_Trace = frozenset[tuple[_Location, str]]
"""Where a value comes from: each carried location, with each thing that was done to it."""

_WORD_BYTES = 4
_DATA, _COPY, _COUNT, _OTHER = "data", "copy", "count", "other"
_FROM_DATA: _Trace = frozenset({(_DATA, _COPY)})
_NOTHING: _Trace = frozenset()
_REORDERABLE = ({"add"}, {"multiply"}, {"min_max"}, {_COUNT})


class _Flow(NamedTuple):
    operation: Operation
    reads: frozenset[_Location]
    writes: frozenset[_Location]
    loads_data: bool
    stores_data: bool


def carried_values(code: NestCode, loop: Region) -> set[DependenceKind]:
    """Counters don't count, nor do values that were merely loaded an iteration early."""
    flows = {
        block: [_flow(code, loop, step) for step in code.steps(block)]
        for _, block in code.blocks(loop)
    }
    graph = code.values.graph.successors
    onward = {it: [to for to in graph[it] if to in flows and to != loop.header] for it in flows}
    written = {location for block in flows.values() for it in block for location in it.writes}
    carried = _read_first(flows, onward, loop.header) & written - {FLAGS, *_counters(code, loop)}
    if not carried:
        return set()
    latches = [block for block in flows if loop.header in graph[block]]
    ends, used = _follow(flows, onward, loop.header, carried)
    traces = {
        it: _NOTHING.union(*(ends.get(block, {}).get(it, _NOTHING) for block in latches))
        for it in carried
    }
    return set(filter(None, (_kind(it, traces, used) for it in carried)))


def _flow(code: NestCode, loop: Region, step: Step) -> _Flow:
    operation, use, address = step
    reads: set[_Location] = set(operation.reads)
    writes: set[_Location] = {*operation.writes, *operation.updates}
    if operation.kind == "call":
        return _Flow(operation, frozenset(), frozenset(writes - _preserved(code)), True, False)
    # A scalar conversion or root keeps the rest of its destination, which nothing then reads.
    is_partial = operation.kind in ("convert", "sqrt") and not operation.vector_bits
    if is_partial and (use or reads - writes):
        reads -= writes
    if operation.branch and operation.branch.flow is Flow.CONDITIONAL:
        reads.add(FLAGS)
    is_fixed = code.is_fixed(address, loop)
    if use and address and is_fixed:
        reads.update(_words(address, use.size_bytes) if use.loads else ())
        writes.update(_words(address, use.size_bytes) if use.stores else ())
    elif operation.access:
        reads |= operation.access.registers
    loads, stores = (use.loads, use.stores) if use and not is_fixed else (False, False)
    return _Flow(operation, frozenset(reads), frozenset(writes), loads, stores)


def _preserved(code: NestCode) -> frozenset[str]:
    """A compiler that knows the callee keeps counters in any register."""
    convention = code.values.convention
    return frozenset(convention.registers) - convention.results


def _words(address: Form, size_bytes: int) -> Iterator[_Location]:
    first, last = address.constant, address.constant + size_bytes - 1
    return ((address.terms, it) for it in range(first // _WORD_BYTES, last // _WORD_BYTES + 1))


def _counters(code: NestCode, loop: Region) -> Iterator[_Location]:
    values = code.values
    for symbol in values.inductions[loop].counters:
        location = values.symbols.definitions[symbol][2]
        if isinstance(location, str):
            yield location
        else:
            size_bytes = values.machine.slots.get(location, 64) // 8
            yield from _words(Form(location[1], ((location[0], 1),)), size_bytes)


def _read_first(
    flows: Mapping[int, Sequence[_Flow]], onward: Mapping[int, Sequence[int]], header: int
) -> set[_Location]:
    """What an iteration may read before it has written it."""
    live: dict[int, set[_Location]] = {}
    killed: dict[int, set[_Location]] = {}
    for block, each in flows.items():
        live[block], killed[block] = set(), set()
        for flow in each:
            live[block] |= flow.reads - killed[block]
            killed[block] |= flow.writes
    is_settled = False
    while not is_settled:
        is_settled = True
        for block in reversed(list(flows)):
            more = set().union(*(live[to] for to in onward[block])) - killed[block] - live[block]
            live[block] |= more
            is_settled &= not more
    return live.get(header, set())


def _follow(
    flows: Mapping[int, Sequence[_Flow]],
    onward: Mapping[int, Sequence[int]],
    header: int,
    carried: set[_Location],
) -> tuple[dict[int, dict[_Location, _Trace]], set[_Location]]:
    """The traces at each block's end, and the carried values that a store or a branch uses."""
    starts = {header: {it: frozenset({(it, _COPY)}) for it in carried}}
    ends: dict[int, dict[_Location, _Trace]] = {}
    used: set[_Location] = set()
    pending = {header}
    while pending:
        pending.remove(block := min(pending))
        state = ends[block] = dict(starts[block])
        for flow in flows[block]:
            trace = _result(flow, state)
            state.update(dict.fromkeys(flow.writes, trace))
            if flow.stores_data or flow.operation.kind == "branch":
                used.update(source for source, _ in trace)
        for to in onward[block]:
            known = starts.get(to)
            joined = dict(known or {})
            joined.update((at, it | joined.get(at, _NOTHING)) for at, it in state.items() if it)
            if joined != known:
                starts[to] = joined
                pending.add(to)
    return ends, used


def _result(flow: _Flow, state: Mapping[_Location, _Trace]) -> _Trace:
    result = _FROM_DATA if flow.loads_data else _NOTHING
    for location in flow.reads:
        if trace := state.get(location):
            action = _action(flow, location if isinstance(location, str) else MEMORY)
            result = result | trace | {(source, action) for source, _ in trace}
    return result


def _action(flow: _Flow, name: str) -> str:
    """What an instruction does with one of its inputs."""
    operation = flow.operation
    if name != MEMORY and name not in operation.reads:
        return _COUNT if name in operation.updates else _OTHER  # It is part of an address.
    if operation.kind in ("move", "shuffle"):
        return _COPY
    if operation.kind == "fma":
        return "add" if name == (operation.addend or MEMORY) else _OTHER
    if operation.kind in FLOAT_KINDS:
        return operation.kind
    terms = [term for _, formula in operation.assigns for term in formula if name in term[1]]
    is_vector_sum = operation.kind == "vector_integer" and "add" in operation.text
    return _COUNT if is_vector_sum or terms == [(1, (name,))] else _OTHER


def _kind(
    location: _Location, traces: Mapping[_Location, _Trace], used: set[_Location]
) -> DependenceKind | None:
    trace = traces[location]
    own = {action for source, action in trace if source == location} - {_COPY}
    sources = {source for source, _ in trace}
    if _DATA not in sources and all(action == _COPY for _, action in trace):
        return None  # It is put aside and brought back.
    if not own and location not in _ancestors(sources - {location}, traces):
        is_computed = any(action in FLOAT_KINDS for _, action in trace)
        return "passed_on" if is_computed or (location in sources and _DATA in sources) else None
    if own == {_COUNT} and _DATA not in sources:
        return None  # A counter of a kind that the induction doesn't follow.
    feeds_another = any(
        source == location and not _is_same_place(location, other)
        for other, it in traces.items()
        for source, _ in it
    )
    is_alone = location not in used and not feeds_another
    return "reduction" if is_alone and own in _REORDERABLE else "recurrence"


def _ancestors(sources: set[_Location], traces: Mapping[_Location, _Trace]) -> set[_Location]:
    found: set[_Location] = set()
    while sources:
        sources = {source for it in sources for source, _ in traces.get(it, ())} - found
        found |= sources
    return found


def _is_same_place(first: _Location, second: _Location) -> bool:
    """The words of one variable in memory are loaded and stored together."""
    if isinstance(first, tuple) and isinstance(second, tuple):
        return bool(first[0] == second[0])
    return first == second
