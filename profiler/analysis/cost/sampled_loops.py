"""The costs of a run's hot loops, worked out once for the bounds and the findings."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from profile_codelet.profiler.analysis.annotation import instruction_heat
from profile_codelet.profiler.analysis.cost.loop import LoopBody, analyse_loops
from profile_codelet.profiler.model.code import Loop
from profile_codelet.profiler.model.cost import LoopCost
from profile_codelet.profiler.model.diagnosis import Heat
from profile_codelet.profiler.model.listing import instructions_in
from profile_codelet.profiler.model.profile import CodeKey, RowRun, Trace

_MOST_SIMULATED_LOOPS, _MOST_LOOPS, _INSTRUCTIONS_IN_ALL = 6, 32, 4000
_LEAST_OWN_PCT, _ALWAYS_FROM_PCT = 1.0, 5.0
MOST_INSTRUCTIONS = 2000
"""Of one loop. Longer ones are interpreters and the like, which the model says little about."""


class SampledLoop(NamedTuple):
    function: int
    loop: Loop
    body: LoopBody

    @property
    def key(self) -> CodeKey:
        return CodeKey(self.function, self.loop.id)


class LoopCosts:
    """Does nothing until it is asked. `mca_model` None is this machine's CPU."""

    def __init__(
        self, trace: Trace, mca_model: str | None = None, heat: Sequence[Heat] | None = None
    ) -> None:
        self._trace, self._mca_model, self._given_heat = trace, mca_model, heat
        self._loops: dict[int, dict[int | None, Loop]] = {}
        self._costs: dict[CodeKey, LoopCost] = {}

    @cached_property
    def heat(self) -> tuple[Heat, ...]:
        return tuple(self._given_heat or instruction_heat(self._trace))

    @cached_property
    def _cpu_s(self) -> dict[int, dict[int, float]]:
        return {it.function: dict(zip(it.addresses, it.cpu_s, strict=True)) for it in self.heat}

    def heat_in(self, function: int) -> Mapping[int, float]:
        return self._cpu_s.get(function, {})

    def loop(self, function: int, loop_id: int | None) -> Loop | None:
        if function not in self._loops:
            loops = self._trace.code.functions[function].function.all_loops()
            self._loops[function] = {loop.id: loop for loop in loops}
        return self._loops[function].get(loop_id)

    def hottest(self, rows: Mapping[int, RowRun]) -> dict[int, SampledLoop]:
        """Of these loops, those whose own time is worth a cost, the most first."""
        hot = (row for row, it in rows.items() if it.samples and it.coverage_pct >= _LEAST_OWN_PCT)
        chosen, left = {}, _INSTRUCTIONS_IN_ALL
        for row in sorted(hot, key=lambda row: -rows[row].coverage_pct)[:_MOST_LOOPS]:
            loop = self.hottest_copy(rows[row].code)
            is_due = rows[row].coverage_pct >= _ALWAYS_FROM_PCT
            if loop and (is_due or len(loop.body.instructions) <= left):
                chosen[row] = loop
                left -= len(loop.body.instructions)
        return chosen

    def hottest_copy(self, code: Iterable[CodeKey]) -> SampledLoop | None:
        """A row may stand for several copies of one loop; the hottest speaks for them all."""
        copies = []
        for index, loop_id in code:
            function, loop = self._trace.code.functions[index], self.loop(index, loop_id)
            if loop is None or function.architecture is None:
                continue
            instructions = instructions_in(function, loop.ranges)
            if 0 < len(instructions) <= MOST_INSTRUCTIONS:
                cpu_s = self.heat_in(index)
                own: dict[int, float] = {
                    it.address: cpu_s.get(it.address, 0) for it in instructions
                }
                copies.append(SampledLoop(index, loop, LoopBody(instructions, loop.header, own)))
        return max(copies, key=lambda copy: sum(copy.body.heat.values()), default=None)

    def of(self, loops: Sequence[SampledLoop]) -> list[LoopCost]:
        """llvm-mca, where it is installed, is asked about the first few."""
        new = [loop for loop in loops if loop.key not in self._costs]
        first = new[: max(0, _MOST_SIMULATED_LOOPS - len(self._costs))]
        costs = self._analysed(first, True) + self._analysed(new[len(first) :], False)
        self._costs.update(zip((loop.key for loop in new), costs, strict=True))
        return [self._costs[loop.key] for loop in loops]

    def _analysed(self, loops: Sequence[SampledLoop], with_mca: bool) -> list[LoopCost]:
        architecture = loops and self._trace.code.functions[loops[0].function].architecture
        if not architecture:
            return []
        bodies = [loop.body for loop in loops]
        return analyse_loops(
            bodies,
            architecture,
            ceilings=self._trace.subject.ceilings,
            mca_model=self._mca_model,
            with_mca=with_mca,
        )
