"""Picks the innermost loops that are worth analysing, and gives rules what they need of each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from profile_codelet.profiler.analysis.bounds.evidence import Evidence, data_of_run
from profile_codelet.profiler.analysis.bounds.headroom import Allowance, allowed_speedup
from profile_codelet.profiler.analysis.cost.loop import LoopBody
from profile_codelet.profiler.analysis.cost.prediction import traffic_cycles
from profile_codelet.profiler.analysis.cost.sampled_loops import MOST_SIMULATED_LOOPS, LoopCosts
from profile_codelet.profiler.analysis.findings.program import Language, MeasuredRow, Program
from profile_codelet.profiler.machine.ceilings import level_of
from profile_codelet.profiler.model.code import Loop, SampledFunction
from profile_codelet.profiler.model.cost import LoopCost
from profile_codelet.profiler.model.diagnosis import Finding, Heat, LoopAnalysis

_LEAST_ALLOWED_SPEEDUP = 1.15
_LEAST_ELAPSED_PCT = 2.0
_WIDEST_USUAL_BITS = 256
"""Compilers avoid 512-bit vectors unless asked, so estimates do not count on them."""

Advice = Mapping[Language, str]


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

    @property
    def measured(self) -> Evidence:
        run_bytes = data_of_run(self.program.profile)
        return Evidence(self.program.run, self.entry.figures, run_bytes, self.cost, self.body.heat)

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

    def core_finding(
        self,
        kind: str,
        title: str,
        evidence: str,
        advice: Advice,
        speedup: float,
        caveat: str | None = None,
    ) -> Finding | None:
        """For a gain made in the core, of which a loop that waits for something else gets less."""
        allowed = allowed_speedup(self.measured, speedup, mends_branches=kind == "scalar")
        allowed = allowed or Allowance(speedup, caveat or self._memory_caveat(speedup))
        if allowed.speedup < min(speedup, _LEAST_ALLOWED_SPEEDUP):
            return None
        caveat = allowed.caveat or caveat
        return self.finding(kind, title, evidence, advice, allowed.speedup, caveat)

    def gain_pct(self, speedup: float) -> float:
        on_path_pct = self.analysis.elapsed_pct * self.analysis.on_path_pct / 100
        return on_path_pct * max(0.0, 1 - 1 / speedup)

    def _memory_caveat(self, speedup: float) -> str | None:
        """Where no measurement tells where the loop's data came from."""
        if not self.cost.streams:
            return None
        caveat = "The estimate assumes data in L1. The loop may be waiting on memory"
        if self.program.ceilings is None:
            return f"{caveat}, and would then gain little."
        waiting = traffic_cycles(self.cost.streams, level_of(self.program.ceilings, -1))
        before, after = max(self.cost.cycles, waiting), max(self.cost.cycles / speedup, waiting)
        return (
            f"{caveat}: with arrays larger than the caches, "
            f"the estimated gain is {self.gain_pct(before / after):.0f}%."
        )


def hot_loops(program: Program) -> list[HotLoop]:
    least_pct = _LEAST_ELAPSED_PCT * program.running_share
    entries = (entry for entry in program.rows("loop") if entry.figures.elapsed_pct > least_pct)
    by_heat = sorted(entries, key=lambda entry: -entry.figures.elapsed_pct)
    return _analysed(program, by_heat, program.loop_costs, MOST_SIMULATED_LOOPS)


def loops_of(
    program: Program, entries: Iterable[MeasuredRow], heat: Sequence[Heat]
) -> list[HotLoop]:
    """The analysis of any rows that are innermost loops, hot or not."""
    costs = LoopCosts(program.run.trace, program.processor.mca_model, heat)
    return _analysed(program, entries, costs, None)


def _analysed(
    program: Program, entries: Iterable[MeasuredRow], costs: LoopCosts, most: int | None
) -> list[HotLoop]:
    found = [(entry, it) for entry in entries if (it := costs.hottest_copy(entry.figures.code))][
        :most
    ]
    loops = []
    for (entry, (function, loop, body)), cost in zip(
        found, costs.simulated([sampled for _, sampled in found]), strict=True
    ):
        total_s = sum(body.heat.values())
        on_path_s = sum(body.heat[address] for address in cost.path)
        on_path_pct = 100 * on_path_s / total_s if total_s else 100.0
        analysis = LoopAnalysis(function, loop.id, entry.figures.elapsed_pct, on_path_pct, cost)
        loops.append(HotLoop(program, entry, loop, body, analysis))
    return loops
