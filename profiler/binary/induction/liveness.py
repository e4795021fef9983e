"""Which registers are still to be read, and from that which ones a call destroys.

A compiler that knows the callee keeps values in registers that the convention lets it destroy.
That shows in their being read after the call.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from profile_codelet.profiler.isa.branches import DIRECT_JUMPS, Code, Flow
from profile_codelet.profiler.isa.effects import Convention, Effect, registers_in
from profile_codelet.profiler.isa.protocol import InstructionSet


def may_write(callee: Code | None, register: str, isa: InstructionSet) -> bool:
    """False only for a function that calls nothing and leaves the register alone."""
    if callee is None:
        return True
    for branch in isa.branches(callee):
        is_local = (
            branch.flow in DIRECT_JUMPS and callee.address <= (branch.target or 0) < callee.end
        )
        if not (is_local or branch.flow is Flow.RETURN):
            return True
    return any(it.register == register for effect in isa.effects(callee) for it in effect.writes)


_Use = tuple[Effect, set[str], set[str]]


class Liveness:
    """Only reads that effects describe count. Nothing is worked out until it is asked for."""

    def __init__(
        self,
        blocks: Sequence[Sequence[Effect]],
        successors: Sequence[Sequence[int]],
        convention: Convention,
    ) -> None:
        self._blocks, self._successors, self._convention = blocks, successors, convention

    @cached_property
    def entering(self) -> list[set[str]]:
        """For each block."""
        summaries = list(map(_summary, self._uses))
        live_in: list[set[str]] = [set() for _ in self._blocks]
        is_settled = False
        while not is_settled:
            is_settled = True
            for block in reversed(range(len(live_in))):
                read, written = summaries[block]
                following = (live_in[to] for to in self._successors[block])
                live = set().union(*following) - written | read
                is_settled &= live == live_in[block]
                live_in[block] = live
        return live_in

    def destroyed_by_calls(
        self, calling_blocks: Iterable[int], may_return_in: Callable[[int, str], bool]
    ) -> dict[int, frozenset[str]]:
        """By the address of each call. `may_return_in` is asked with that and a register."""
        convention, destroyed = self._convention, {}
        volatile = frozenset(convention.registers) - convention.preserved
        for block in calling_blocks:
            live = set().union(*(self.entering[to] for to in self._successors[block]))
            for effect, read, written in self._uses[block]:
                if effect.is_call:
                    results = (
                        it for it in live & convention.results if may_return_in(effect.address, it)
                    )
                    destroyed[effect.address] = (volatile - live).union(results)
                live = live - written | read
        return destroyed

    @cached_property
    def _uses(self) -> list[list[_Use]]:
        """Backwards in each block."""
        return [[_use(it, self._convention) for it in reversed(block)] for block in self._blocks]


def _use(effect: Effect, convention: Convention) -> _Use:
    """A register that is only pushed may be there to align the stack, so that is no read."""
    if effect.is_call:
        return effect, set(), set(convention.results)
    read = registers_in(effect.memory.address) if effect.memory else set()
    for write in (*effect.writes, *filter(None, [effect.test])):
        read |= registers_in(write.value)
    for store in effect.stores if effect.memory else ():
        read |= registers_in(store.value)
    return effect, read, {write.register for write in effect.writes}


def _summary(backwards: Sequence[_Use]) -> tuple[set[str], set[str]]:
    live: set[str] = set()
    all_written: set[str] = set()
    for _, read, written in backwards:
        live = live - written | read
        all_written |= written
    return live, all_written
