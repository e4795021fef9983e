"""The instructions of a loop and of the inner loops that ran, with the forms of their addresses."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from profile_codelet.profiler.analysis.work.addresses import without_wrapping
from profile_codelet.profiler.analysis.work.function_work import FunctionWork
from profile_codelet.profiler.binary.induction.forms import Form, operands_of
from profile_codelet.profiler.binary.induction.regions import Region
from profile_codelet.profiler.isa.effects import MemoryUse
from profile_codelet.profiler.isa.operation import MEMORY, Operation

_LEAST_CALL_FREQUENCY = 0.02


class Step(NamedTuple):
    """An instruction. `address` is None for a gather, and where it has no form."""

    operation: Operation
    use: MemoryUse | None
    address: Form | None


class NestCode:
    """Of one function. A block is decoded once, however many loops are around it."""

    def __init__(self, function: FunctionWork) -> None:
        self.function, self.values = function, function.values
        self.steps = cache(self._steps)

    def regions(self, loop: Region) -> list[Region]:
        """The loop and those inside it, without the compiler's unused versions of a sampled one.

        Any other loop may have run, too briefly for a sample.
        """
        works, found = self.function.regions, [loop]
        sampled = {it for it in loop.children.values() if it in works and works[it].positions}
        statements = {it.loop.part_of for it in sampled if it.loop} - {None}
        for inner in loop.children.values():
            if inner in sampled or not (inner.loop and inner.loop.part_of in statements):
                found += self.regions(inner)
        return found

    def blocks(self, loop: Region) -> Iterator[tuple[Region, int]]:
        doomed = self.values.regions.doomed
        for region in self.regions(loop):
            yield from ((region, it) for it in region.own_blocks() if it not in doomed)

    def has_calls(self, loop: Region) -> bool:
        """Not counting those that hardly run, such as the one that sets `errno` for a root."""
        return any(
            self.function.regions[region].frequencies.of.get(block, 0.0) >= _LEAST_CALL_FREQUENCY
            for region, block in self.blocks(loop)
            if block in self.values.calling_blocks and region in self.function.regions
        )

    def accumulating(self, block: int) -> set[int]:
        """The loads and stores that only add something to an element, as `a[i] += x` does."""
        stored_to = {address for _, use, address in self.steps(block) if use and use.stores}
        found: set[int] = set()
        held: dict[str, tuple[int, Form]] = {}  # By register: the load, and its address.
        for operation, use, address in self.steps(block):
            inputs = {name: held.pop(name) for name in operation.reads if name in held}
            if use and address and use.stores:
                loads = [load for load, loaded in inputs.values() if loaded == address]
                found.update(loads and [*loads, operation.address])
            if use and address and use.loads:
                inputs[MEMORY] = operation.address, address
            for name in operation.writes:
                held.pop(name, None)
            summed = [it for name, it in inputs.items() if _is_only_added(operation, name)]
            # Of two terms, the sum is the one that is stored back.
            summed = [it for it in summed if it[1] in stored_to]
            held.update(dict.fromkeys(operation.writes, summed[0]) if len(summed) == 1 else {})
        return found

    def is_fixed(self, address: Form | None, loop: Region) -> bool:
        return address is not None and not self.values.symbols.scope_of([address]) & loop.bit

    def is_on_stack(self, address: Form | None) -> bool:
        stack = self.values.machine.stack_symbols
        return address is not None and not stack.isdisjoint(address.symbols)

    def comes_from_data(self, address: Form, loop: Region) -> bool:
        symbols, pending, seen = self.values.symbols, address.symbols, set()
        while pending:
            symbol = pending.pop()
            if symbol in seen or not symbols.scopes[symbol] & loop.bit:
                continue
            seen.add(symbol)
            definition = symbols.definitions[symbol]
            if definition[0] in ("load", "result"):
                return True
            for form in (*operands_of(definition), *self.values.merges.get(symbol, {}).values()):
                pending += form.symbols
        return False

    def _steps(self, block: int) -> list[Step]:
        values, steps = self.values, []
        if values.block_at(values.graph.blocks[block].start) is None:
            return []
        for operation, (effect, state) in zip(
            values.operations(block), values.states(block), strict=True
        ):
            address = (
                values.machine.form(effect.memory.address, 64, state) if effect.memory else None
            )
            address = address and without_wrapping(address, values.symbols)
            steps.append(Step(operation, effect.memory, address))
        return steps


def _is_only_added(operation: Operation, name: str) -> bool:
    if operation.kind == "fma":
        return name == (operation.addend or MEMORY) and "sub" not in operation.text
    return operation.kind == "move" or (operation.kind == "add" and "sub" not in operation.text)
