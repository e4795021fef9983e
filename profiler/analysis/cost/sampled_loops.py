"""The costs of a run's hot loops, worked out once for the bounds and the findings."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from profile_codelet.profiler.analysis.annotation import instruction_heat
from profile_codelet.profiler.analysis.cost.loop import LoopBody, analyse_loops
from profile_codelet.profiler.model.code import Loop
from profile_codelet.profiler.model.cost import LoopCost
from profile_codelet.profiler.model.diagnosis import Heat
from profile_codelet.profiler.model.listing import instructions_in
from profile_codelet.profiler.model.profile import CodeKey, Trace

MOST_SIMULATED_LOOPS = 6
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

    def loop(self, function: int, loop_id: int | None) -> Loop | None:
        if function not in self._loops:
            loops = self._trace.code.functions[function].function.all_loops()
            self._loops[function] = {loop.id: loop for loop in loops}
        return self._loops[function].get(loop_id)

    def hottest_copy(
        self, code: Iterable[CodeKey], may_be_outer: bool = False
    ) -> SampledLoop | None:
        """A row may stand for several copies of one loop; the hottest speaks for them all."""
        copies = []
        for index, loop_id in code:
            function, loop = self._trace.code.functions[index], self.loop(index, loop_id)
            if (
                loop is None
                or (loop.children and not may_be_outer)
                or function.architecture is None
            ):
                continue
            instructions = instructions_in(function, loop.ranges)
            if 0 < len(instructions) <= MOST_INSTRUCTIONS:
                cpu_s = self._cpu_s.get(index, {})
                own: dict[int, float] = {
                    it.address: cpu_s.get(it.address, 0) for it in instructions
                }
                copies.append(SampledLoop(index, loop, LoopBody(instructions, loop.header, own)))
        return max(copies, key=lambda copy: sum(copy.body.heat.values()), default=None)

    def simulated(self, loops: Sequence[SampledLoop]) -> list[LoopCost]:
        """With llvm-mca where it is installed, in one call for all that are new."""
        new = [loop for loop in loops if loop.key not in self._costs]
        self._costs.update(zip((loop.key for loop in new), self._analysed(new, True), strict=True))
        return [self._costs[loop.key] for loop in loops]

    def generic(self, loops: Sequence[SampledLoop]) -> list[LoopCost]:
        return self._analysed(loops, False)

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
