"""Finds the loop-carried dependency chain, through registers and through memory."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from profile_codelet.profiler.analysis.cost.addresses import ITERATIONS, AddressHistory
from profile_codelet.profiler.analysis.cost.timing import OperationTiming
from profile_codelet.profiler.isa.operation import FLOAT_KINDS, MEMORY, Operation
from profile_codelet.profiler.model.cost import Chain, ChainKind

_STORED = "stored"
_ADDRESS = "address"
_STEP = "step"


class _Link(NamedTuple):
    """When an operation's result is ready, and the input that it waited for longest.

    `via` is that input's register, or says that it came through memory or formed the address.
    """

    ready: float
    iteration: int
    operation: int
    via: str
    source: "_Link | None"


_Results = dict[tuple[int, bool], _Link]
"""By the operation's index, and whether it is an address's step."""


def find_chain(
    path: Sequence[Operation],
    histories: Mapping[int, AddressHistory],
    timings: Sequence[OperationTiming],
) -> Chain | None:
    """Run the loop on a core with endless units: what still slows it down is the chain."""
    early, late = _schedule(path, histories, timings)
    slowest = max(late, key=lambda key: late[key].ready - early[key].ready, default=None)
    links = _cycle(late[slowest]) if slowest is not None else []
    if not links or links[-1].source is None:
        return None
    iterations = links[0].iteration - links[-1].source.iteration
    cycles = (links[0].ready - links[-1].source.ready) / iterations
    if cycles <= 0:
        return None
    chased = [link for link in links if link.via == _ADDRESS and path[link.operation].loads]
    return Chain(
        kind="chase" if chased else _kind(path, histories, links),
        cycles=cycles,
        addresses=tuple(path[link.operation].address for link in reversed(links)),
        through_memory=any(link.via == _STORED for link in links),
        loads=len(chased) / iterations,
        load_cycles=sum(timings[link.operation].load_latency for link in chased) / iterations,
    )


def _schedule(
    path: Sequence[Operation],
    histories: Mapping[int, AddressHistory],
    timings: Sequence[OperationTiming],
) -> tuple[_Results, _Results]:
    """The results of the middle iteration and of the last."""
    latest: dict[str | int, _Link] = {}
    inputs = [_inputs(*pair) for pair in zip(path, timings, strict=True)]
    rounds = []
    for iteration in range(ITERATIONS):
        results = {}
        for index, operation in enumerate(path):
            timing, waits = timings[index], inputs[index]
            place = histories[index].addresses[iteration] if index in histories else None
            if place in latest and place is not None and operation.loads:
                forward = timing.forward_latency
                delay = timing.load_latency if forward is None else forward
                waits = [*waits, (place, _STORED, delay + timing.latency)]
            ready, via, waited_for = timing.latency, "", None
            for key, way, delay in waits:
                source = latest.get(key)
                if source is not None and source.ready + delay >= ready:
                    ready, via, waited_for = source.ready + delay, way, source
            results[index, False] = result = _Link(ready, iteration, index, via, waited_for)
            for name in operation.updates:
                source = latest.get(name)
                step = _Link((source.ready if source else 0) + 1, iteration, index, _STEP, source)
                latest[name] = results[index, True] = step
            for name in operation.writes:
                latest[name] = result
            if place is not None and operation.stores:
                latest[place] = result
        rounds.append(results)
    return rounds[ITERATIONS // 2 - 1], rounds[-1]


def _inputs(operation: Operation, timing: OperationTiming) -> list[tuple[str | int, str, float]]:
    """Each register that it waits for, how it comes in, and the cycles from there to the result."""
    addressing = sorted(operation.access.registers) if operation.access else []
    return [
        *((name, name, timing.latency_from(name, operation)) for name in sorted(operation.reads)),
        *((name, _ADDRESS, timing.load_latency + timing.latency) for name in addressing),
    ]


def _cycle(last: _Link) -> list[_Link]:
    """The links, latest first, from one operation back to its own earlier run."""
    trail: list[_Link] = []
    positions: dict[tuple[int, bool], int] = {}
    link: _Link | None = last
    while link is not None:
        key = (link.operation, link.via == _STEP)
        if key in positions:
            return trail[positions[key] :]
        positions[key] = len(trail)
        trail.append(link)
        link = link.source
    return []


def _kind(
    path: Sequence[Operation], histories: Mapping[int, AddressHistory], links: Sequence[_Link]
) -> ChainKind:
    working = [link for link in links if path[link.operation].kind != "move" or link.via == _STEP]
    kinds = {path[link.operation].kind for link in working}
    if all(_only_steps(path[link.operation], link.via) for link in working):
        return "counter"
    accumulates = kinds in ({"multiply"}, {"min_max"}) or (
        kinds <= {"add", "fma"}
        and all(
            path[link.operation].kind == "add"
            or link.via == (path[link.operation].addend or _STORED)
            for link in working
        )
    )
    if kinds <= FLOAT_KINDS and accumulates and not _escapes(path, histories, links):
        return "reduction"
    return "recurrence"


def _only_steps(operation: Operation, via: str) -> bool:
    """Whether it adds something to the value that it waited for, without scaling that."""
    name = MEMORY if via == _STORED else via
    terms = [term for _, formula in operation.assigns for term in formula if name in term[1]]
    return via == _STEP or terms == [(1, (name,))]


def _escapes(
    path: Sequence[Operation], histories: Mapping[int, AddressHistory], links: Sequence[_Link]
) -> bool:
    """Whether partial results are put to use, as in a prefix sum or Kahan's: then order matters."""
    members = {link.operation for link in links}
    holding: set[str] = set()
    for index, operation in [*enumerate(path)] * 2:
        uses = index in members or not holding.isdisjoint(operation.reads)
        if uses and operation.stores and histories[index].step_bytes != 0:
            return True
        if len(holding & operation.reads) > 1:
            return True
        if uses and index not in members and operation.kind != "move":
            return True
        holding = holding | operation.writes if uses else holding - operation.writes
    return False
