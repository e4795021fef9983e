"""The form of every register and stack slot at every instruction of one function."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise

from profile_codelet.profiler.binary.binary import Binary
from profile_codelet.profiler.binary.induction.counters import (
    Induction,
    Test,
    find_counters,
    find_exits,
    find_instant_exit,
    last_values,
    only_one,
)
from profile_codelet.profiler.binary.induction.forms import Comparison, Form, signed
from profile_codelet.profiler.binary.induction.liveness import Liveness, may_write
from profile_codelet.profiler.binary.induction.machine import Location, State, SymbolicMachine
from profile_codelet.profiler.binary.induction.regions import Region, Regions
from profile_codelet.profiler.isa.branches import Flow
from profile_codelet.profiler.isa.effects import Effect
from profile_codelet.profiler.isa.operation import FLAGS, Operation
from profile_codelet.profiler.model.code import Function

_BEFORE_ENTRY = -1
_MOST_ROUNDS = 12
_LONGEST_CALL_BYTES = 16


class TangledError(Exception):
    """A loop's values did not settle."""


class FunctionValues:
    """All is first assumed not to change in a loop. What then does gets a symbol at the header.

    A nest is run again until that finds nothing more.
    """

    def __init__(self, binary: Binary, function: Function) -> None:
        graph, isa = binary.flow_of(function), binary.isa
        self._binary, self._callees = binary, cache(self._callee_writes)
        self.regions = Regions(graph, function.loops)
        self.graph, self.convention = self.regions.graph, isa.convention
        self.effects = [list(isa.effects(binary.code(it.start, it.end))) for it in graph.blocks]
        self.calling_blocks = {n for n, it in enumerate(self.effects) if any(e.is_call for e in it)}
        self._liveness = Liveness(self.effects, graph.successors, isa.convention)
        destroyed = self._liveness.destroyed_by_calls(self.calling_blocks, self._may_return_in)
        self.machine = SymbolicMachine(isa.convention, destroyed)
        self.symbols = self.machine.symbols
        self.inductions: dict[Region, Induction] = {}
        self.tests: dict[int, Test] = {}  # By block.
        self.merges: dict[int, dict[int, Form]] = {}  # By symbol, and by the block that it is from.
        self._starts = sorted(
            (it.start, n) for n, it in enumerate(graph.blocks) if it.end > it.start
        )
        self._changing = _changing_integers(self.effects, isa.convention.registers)
        self._entering: dict[int, State] = {}
        self._arrivals: defaultdict[int, dict[int, State]] = defaultdict(dict)
        self._varying: defaultdict[Region, dict[Location, int]] = defaultdict(dict)
        self._is_settled = True
        for self._rounds in (1, _MOST_ROUNDS):
            self._arrivals.clear()
            self._varying.clear()
            self._arrivals[0][_BEFORE_ENTRY] = self.machine.entry_state()
            self._run(self.regions.whole)
        self._arrivals.clear()

    def block_at(self, address: int) -> int | None:
        """None for code that nothing leads to."""
        _, block = self._starts[bisect_right(self._starts, (address, len(self.effects))) - 1]
        return block if block in self._entering else None

    def states(self, block: int) -> Iterator[tuple[Effect, State]]:
        """Before each instruction. A state is the same object for as long as it does not change."""
        state, scope = self._entering[block], self.regions.owners[block].scope
        changing = {effect.address for effect in self._changing[block]}
        for effect in self.effects[block]:
            yield effect, state
            if effect.address in changing:
                self.machine.run(effect, state := dict(state), scope)

    def operations(self, block: int) -> list[Operation]:
        """One for each of its effects."""
        starts = [*(it.address for it in self.effects[block]), self.graph.blocks[block].end]
        return [self._binary.isa.operation(self._binary.code(*span)) for span in pairwise(starts)]

    def _may_return_in(self, call: int, register: str) -> bool:
        branch = next(
            self._binary.isa.branches(self._binary.code(call, call + _LONGEST_CALL_BYTES))
        )
        is_direct = branch.flow is Flow.CALL and branch.target is not None
        return not is_direct or self._callees(branch.target, register)

    def _callee_writes(self, entry: int, register: str) -> bool:
        return may_write(self._binary.code_of_function(entry), register, self._binary.isa)

    def _run(self, region: Region) -> None:
        for node in region.order:
            if child := region.children.get(node):
                self._run_nest(child)
            elif node == region.header and region.loop:
                self._run_block(node, self._entering[node])
            else:
                arrivals = self._arrivals[node]
                inside = {at: it for at, it in arrivals.items() if at in region.blocks}
                state = self._merged(node, inside or arrivals, region.scope)
                if region.loop and 0 < len(inside) < len(arrivals):
                    self._forget_leftovers(node, state, region.scope)
                if node in self.regions.restarts:
                    self._forget_skipped(node, state, region)
                self._run_block(node, state)

    def _forget_leftovers(self, block: int, state: State, scope: int) -> None:
        """A second entry of a loop sets up only those registers that are yet to be read."""
        arrivals = self._arrivals[block]
        for register in self.convention.registers:
            forms = {at: it[register][0] for at, it in arrivals.items()}
            if register not in self._liveness.entering[block] and not only_one(forms.values()):
                form = self.symbols.named(("merge", block, register), scope)
                state[register], self.merges[form.terms[0][0]] = (form, state[register][1]), forms

    def _forget_skipped(self, block: int, state: State, loop: Region) -> None:
        """An iteration that starts here has not set what is no longer needed."""
        at_header = self._entering[loop.header]
        for register in self.convention.registers:
            is_dead = register not in self._liveness.entering[block]
            if is_dead and state[register][0] != at_header[register][0]:
                form = self.symbols.named(("merge", block, register), loop.scope)
                self.merges[form.terms[0][0]] = dict.fromkeys(
                    self._arrivals[block], state[register][0]
                )
                state[register] = form, state[register][1]

    def _run_nest(self, loop: Region) -> None:
        assert loop.parent
        if loop.parent.loop:
            self._run_loop(loop)
            return
        for _ in range(self._rounds):
            self._is_settled = True
            self._run_loop(loop)
            if self._is_settled:
                return
        if self._rounds > 1:
            raise TangledError

    def _run_loop(self, loop: Region) -> None:
        header, symbols, varying = loop.header, self.symbols, self._varying[loop]
        # Compilers give a loop a second entry by doing a part of its first iteration ahead.
        entries = loop.blocks if loop.loop and loop.loop.irreducible else [header]
        outside = {
            at: state
            for block in entries
            for at, state in self._arrivals[block].items()
            if at not in loop.blocks
        }
        state = self._merged(header, outside, loop.scope ^ loop.bit)
        state.pop(FLAGS, None)
        induction = Induction(symbols.named(("iteration", header), loop.scope))
        own: dict[int, Location] = {}
        for location, bits in varying.items():
            if location in state:
                start, form = (
                    state[location][0],
                    symbols.named(("header", header, location), loop.scope),
                )
                own[form.terms[0][0]] = location
                if bits == 32:
                    induction.wrapping.add(form.terms[0][0])
                is_narrow = bits == 32 and not start.terms
                induction.starts[form.terms[0][0]] = (
                    Form(signed(start.constant, 32)) if is_narrow else start
                )
                state[location] = form, bits
        self.machine.note_stack_pointer(state)
        self._entering[header], self.inductions[loop] = state, induction
        self._run(loop)
        latches = [it for at, it in self._arrivals[header].items() if at in loop.blocks]
        self._note_changes(varying, state, latches)
        for symbol, location in own.items():
            if following := only_one(it[location][0] if location in it else None for it in latches):
                induction.next_values[symbol] = following
        find_counters(loop, induction, symbols)
        find_exits(loop, induction, self.tests, self.regions, symbols)
        find_instant_exit(loop, induction, self.tests, (it[0] for it in state.values()), symbols)
        self._leave(loop, induction)

    def _note_changes(self, varying: dict[Location, int], start: State, ends: list[State]) -> None:
        for end in ends:
            for location, (form, bits) in start.items() - end.items():
                new_form, new_bits = end.get(location) or (None, bits)
                is_new = location not in varying and new_form != form
                if is_new or new_bits < varying.get(location, 0):
                    varying[location] = new_bits
                    self._is_settled = False

    def _leave(self, loop: Region, induction: Induction) -> None:
        """An outer loop may count on from where an inner one's counter has stopped."""
        for block, to in loop.exits:
            if values := last_values(induction, block):
                state = self._arrivals[to][block] = dict(self._arrivals[to][block])
                state.pop(FLAGS, None)
                for location in self._varying[loop].keys() & state.keys():
                    form, bits = state[location]
                    state[location] = self.symbols.substituted(form, values, loop.bit), bits

    def _merged(self, block: int, arrivals: dict[int, State], scope: int) -> State:
        first, *others = arrivals.values()
        state = dict(first)
        differing = {location for it in others for location, _ in first.items() - it.items()}
        for location in differing:
            values = [it.get(location) for it in arrivals.values()]
            if location == FLAGS or None in values:
                del state[location]
                continue
            forms = {at: it[location][0] for at, it in arrivals.items()}
            form = only_one(forms.values())
            if form is None:
                form = self.symbols.named(("merge", block, location), scope)
                self.merges[form.terms[0][0]] = forms
            state[location] = form, min(it[location][1] for it in arrivals.values())
        self.machine.note_stack_pointer(state)
        return state

    def _run_block(self, block: int, entering: State) -> None:
        self._entering[block], state = entering, dict(entering)
        scope = self.regions.owners[block].scope
        for effect in self._changing[block]:
            self.machine.run(effect, state, scope)
        self._note_test(block, state, scope)
        for successor in self.graph.successors[block]:
            self._arrivals[successor][block] = state

    def _note_test(self, block: int, state: State, scope: int) -> None:
        self.tests.pop(block, None)
        last = self.effects[block][-1] if self.effects[block] else None
        if not (last and last.condition and len(self.graph.successors[block]) == 2):
            return
        flags = (
            self.machine.result(last.test, last, state, scope) if last.test else state.get(FLAGS)
        )
        if isinstance(flags, Comparison) and (condition := flags.meaning(last.condition)):
            otherwise, target = self.graph.successors[block]
            self.tests[block] = Test(
                condition, flags.bits, flags.left, flags.right, target, otherwise
            )


def _changing_integers(blocks: list[list[Effect]], general: Sequence[str]) -> list[list[Effect]]:
    """Most arithmetic on vectors changes nothing that is followed."""
    followed = {write.register for block in blocks for it in block for write in it.writes}
    followed.difference_update(general)
    return [
        [it for it in block if it.writes or it.stores or it.is_call or followed & {*it.clobbers}]
        for block in blocks
    ]
