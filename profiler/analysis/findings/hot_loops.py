"""Picks the innermost loops that are worth analysing, and gives rules what they need of each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from profile_codelet.profiler.analysis.cost.loop import LoopBody, analyse_loops
from profile_codelet.profiler.analysis.cost.prediction import traffic_cycles
from profile_codelet.profiler.analysis.findings.program import Language, MeasuredRow, Program
from profile_codelet.profiler.model.code import Loop, SampledFunction
from profile_codelet.profiler.model.cost import LoopCost
from profile_codelet.profiler.model.diagnosis import Finding, Heat, LoopAnalysis
from profile_codelet.profiler.model.listing import instructions_in

MOST_LOOPS = 6
MOST_INSTRUCTIONS = 2000
"""Of one loop. Longer ones are interpreters and the like, which the model says little about."""
_LEAST_ELAPSED_PCT = 2.0
_WIDEST_USUAL_BITS = 256
"""Compilers avoid 512-bit vectors unless asked, so estimates do not count on them."""

Advice = Mapping[Language, str]


class _Candidate(NamedTuple):
    elapsed_pct: float
    function: int
    loop: Loop
    entry: MeasuredRow
    body: LoopBody


@dataclass(frozen=True)
class HotLoop:
    program: Program
    entry: MeasuredRow
    loop: Loop
    body: LoopBody
    analysis: LoopAnalysis

    @property
    def cost(self) -> LoopCost:
        return self.analysis.cost

    @property
    def function(self) -> SampledFunction:
        return self.program.code.functions[self.analysis.function]

    @property
    def can_be_changed(self) -> bool:
        return self.program.can_be_changed(self.analysis.function)

    @property
    def is_scalar(self) -> bool:
        return self.cost.mix.vectorised_pct is not None and self.cost.mix.vectorised_pct < 25

    @property
    def usual_vector_bits(self) -> int:
        return min(self.program.processor.vector_bits, _WIDEST_USUAL_BITS)

    @property
    def lanes(self) -> int:
        """How many of its elements a vector of this CPU holds."""
        return max(1, self.usual_vector_bits // (self.cost.mix.element_bits or 64))

    @property
    def language(self) -> Language:
        return self.program.language(self.analysis.function)

    def in_its_language(self, advice: Advice) -> str:
        return advice.get(self.language, advice["c"])

    def quoted(self, address: int) -> str:
        text = next(entry.text for entry in self.body.instructions if entry.address == address)
        return f'"{" ".join(text.split())}"'

    def finding(
        self,
        kind: str,
        title: str,
        evidence: str,
        advice: Advice,
        speedup: float,
        caveat: str | None = None,
    ) -> Finding:
        """`speedup` is that of the loop's hot path. `advice` must have an entry for `c`."""
        return Finding(
            kind,
            self.analysis.function,
            self.analysis.loop,
            title,
            evidence,
            self.in_its_language(advice),
            self.gain_pct(speedup),
            caveat,
        )

    def gain_pct(self, speedup: float) -> float:
        on_path_pct = self.analysis.elapsed_pct * self.analysis.on_path_pct / 100
        return on_path_pct * max(0.0, 1 - 1 / speedup)

    def memory_caveat(self, speedup: float) -> str | None:
        """For a gain made in the core: samples cannot tell where the loop's data came from."""
        if not self.cost.streams:
            return None
        caveat = "The estimate assumes data in L1. The loop may be waiting on memory"
        if self.program.machine is None:
            return f"{caveat}, and would then gain little."
        waiting = traffic_cycles(self.cost.streams, self.program.machine.levels[-1])
        before, after = max(self.cost.cycles, waiting), max(self.cost.cycles / speedup, waiting)
        return (
            f"{caveat}: with arrays larger than the caches, "
            f"the estimated gain is {self.gain_pct(before / after):.0f}%."
        )


def hot_loops(program: Program, heat: Iterable[Heat]) -> list[HotLoop]:
    least_pct = _LEAST_ELAPSED_PCT * program.running_share
    entries = (entry for entry in program.rows("loop") if entry.figures.elapsed_pct > least_pct)
    found = sorted(_candidates(program, entries, heat), key=lambda entry: -entry.elapsed_pct)
    return _analysed(program, found[:MOST_LOOPS])


def loops_of(
    program: Program, entries: Iterable[MeasuredRow], heat: Iterable[Heat]
) -> list[HotLoop]:
    """The analysis of any rows that are innermost loops, hot or not."""
    return _analysed(program, list(_candidates(program, entries, heat)))


def _candidates(
    program: Program, entries: Iterable[MeasuredRow], heat: Iterable[Heat]
) -> Iterator[_Candidate]:
    heats = {entry.function: dict(zip(entry.addresses, entry.cpu_s, strict=True)) for entry in heat}
    for entry in entries:
        # A row may stand for several copies of one loop; the hottest speaks for them all.
        copies = []
        for index, loop_id in entry.figures.code:
            function = program.code.functions[index]
            loop = program.loop(index, loop_id)
            instructions = (
                instructions_in(function, loop.ranges) if loop and not loop.children else ()
            )
            if loop and 0 < len(instructions) <= MOST_INSTRUCTIONS:
                cpu_s = heats.get(index, {})
                own = {one.address: cpu_s.get(one.address, 0.0) for one in instructions}
                body = LoopBody(instructions, loop.header, own)  # type: ignore[arg-type]
                copies.append(_Candidate(entry.figures.elapsed_pct, index, loop, entry, body))
        if copies:
            yield max(copies, key=lambda copy: sum(copy.body.heat.values()))


def _analysed(program: Program, candidates: Sequence[_Candidate]) -> list[HotLoop]:
    architecture = candidates and program.code.functions[candidates[0].function].architecture
    if not architecture:
        return []
    bodies = [candidate.body for candidate in candidates]
    costs = analyse_loops(bodies, architecture, mca_model=program.processor.mca_model)
    loops = []
    for (elapsed_pct, function, loop, entry, body), cost in zip(candidates, costs, strict=True):
        total_s = sum(body.heat.values())
        on_path_s = sum(body.heat[address] for address in cost.path)
        on_path_pct = 100 * on_path_s / total_s if total_s else 100.0
        analysis = LoopAnalysis(function, loop.id, elapsed_pct, on_path_pct, cost)
        loops.append(HotLoop(program, entry, loop, body, analysis))
    return loops
