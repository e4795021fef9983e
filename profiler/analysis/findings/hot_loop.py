"""A hot loop as the rules see it."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from profile_codelet.profiler.analysis.bounds.evidence import Evidence
from profile_codelet.profiler.analysis.bounds.headroom import Allowance, allowed_speedup
from profile_codelet.profiler.analysis.bounds.rows import NEARLY_ALL
from profile_codelet.profiler.analysis.bounds.rules import judge
from profile_codelet.profiler.analysis.cost.loop import (
    CHAIN_LIMIT,
    LoopBody,
    analyse_loops,
    decode_hot_path,
)
from profile_codelet.profiler.analysis.cost.prediction import traffic_cycles
from profile_codelet.profiler.analysis.findings.options import BuildOptions
from profile_codelet.profiler.analysis.findings.program import (
    Advice,
    Language,
    MeasuredRow,
    Program,
)
from profile_codelet.profiler.isa.operation import Operation
from profile_codelet.profiler.machine.ceilings import level_of
from profile_codelet.profiler.model.code import Loop, SampledFunction
from profile_codelet.profiler.model.cost import LoopCost
from profile_codelet.profiler.model.diagnosis import Finding, LoopAnalysis
from profile_codelet.profiler.model.remarks import Remark
from profile_codelet.profiler.model.work import Bound, Dependence

LEAST_SPEEDUP = 1.15
RULE_OF_THUMB = "The estimate is a rule of thumb."
_WIDEST_USUAL_BITS = 256
"""Compilers avoid 512-bit vectors unless asked, so estimates do not count on them."""
_SSE = re.compile(r"[^v]\w* .*\bxmm\d")
_VECTORISING_KINDS = ("scalar", "outer_loop")
"""Their gain includes the time of wrong predictions, since vectors choose by masks."""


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

    @cached_property
    def operations(self) -> list[Operation]:
        """Those of the hot path."""
        assert self.function.architecture
        return decode_hot_path(self.body, self.function.architecture)

    @cached_property
    def cycles_of_all_sides(self) -> float:
        """Estimated, if every side of its branches ran, however seldom it does now."""
        assert self.function.architecture
        longest_way = [replace(self.body, heat={})]
        (cost,) = analyse_loops(
            longest_way, self.function.architecture, ceilings=self.program.ceilings, with_mca=False
        )
        each = max(it.cycles / it.mix.instructions for it in (cost, self.cost))
        return each * len(self.body.instructions)

    @cached_property
    def measured(self) -> Evidence:
        """The cost of an outer loop's own instructions is too rough to judge by."""
        known = (self.cost, self.body.heat) if self.is_innermost else ()
        return Evidence(self.program.run, self.entry.figures, self.program.data_bytes, *known)

    @cached_property
    def bound(self) -> Bound | None:
        """Of its own instructions."""
        return judge(self.measured).bound

    @property
    def dependence(self) -> Dependence | None:
        """Without a measurement, only a recurrence in the code is known."""
        chain, is_clear = (
            self.cost.chain,
            self.cost.limit == CHAIN_LIMIT and not self.cost.mix.calls,
        )
        is_recurrence = is_clear and chain is not None and chain.kind in ("recurrence", "chase")
        return self.entry.dependence or (Dependence("recurrence") if is_recurrence else None)

    @property
    def is_innermost(self) -> bool:
        """Or as good as: its inner loops hardly run."""
        return self.entry.figures.coverage_pct >= NEARLY_ALL * self.entry.figures.inclusive_pct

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
    def takes_c_options(self) -> bool:
        return self.language in ("c", "fortran")

    @cached_property
    def options(self) -> BuildOptions:
        return BuildOptions.of(self.function.function.producer)

    @cached_property
    def lacks_avx(self) -> bool:
        """On a CPU that has it. The code tells, also where the options were not recorded."""
        if self.usual_vector_bits <= 128 or self.options.is_for_a_wide_cpu:
            return False
        return self.options.are_recorded or any(_SSE.match(it.text) for it in self.function.listing)

    @property
    def remarks(self) -> list[Remark]:
        return [it for it in self.function.remarks or () if it.loop == self.loop.id]

    @property
    def heading(self) -> str:
        return self.program.heading(self.analysis.function)

    def worded(self, advice: Advice | str) -> str:
        return self.program.worded(advice, self.analysis.function)

    def quoted(self, address: int | None) -> str:
        texts = (it.text for it in self.function.listing if it.address == address)
        return f'"{" ".join(next(texts, "an access").split())}"'

    def hottest_of(self, addresses: tuple[int, ...]) -> int | None:
        return max(addresses, key=lambda it: self.body.heat.get(it, 0.0), default=None)

    def finding(
        self,
        kind: str,
        title: str,
        evidence: str,
        advice: Advice | str,
        speedup: float,
        caveat: str | None = None,
        check: str | None = None,
    ) -> Finding:
        """`speedup` is that of the loop's own instructions."""
        place = self.analysis.function, self.analysis.loop
        gain_pct = self.gain_pct(speedup)
        return Finding(kind, *place, title, evidence, self.worded(advice), gain_pct, caveat, check)

    def core_finding(
        self,
        kind: str,
        title: str,
        evidence: str,
        advice: Advice | str,
        speedup: float,
        caveat: str | None = None,
        check: str | None = None,
    ) -> Finding | None:
        """For a gain made in the core, of which a loop that waits for something else gets less."""
        if speedup <= 1:
            return None
        allowed = allowed_speedup(self.measured, speedup, kind in _VECTORISING_KINDS)
        allowed = allowed or Allowance(speedup, caveat or self._memory_caveat(speedup))
        if allowed.speedup < min((1 + speedup) / 2, LEAST_SPEEDUP):
            return None
        caveat = caveat or allowed.caveat
        return self.finding(kind, title, evidence, advice, allowed.speedup, caveat, check)

    def speedup_to(self, cycles: float) -> float:
        """From the model's cycles, unless the loop was measured to take fewer already."""
        return min(self.cost.cycles, self.measured.cycles or self.cost.cycles) / cycles

    def gain_pct(self, speedup: float) -> float:
        return self.program.own_share_pct(self.entry) * max(0.0, 1 - 1 / speedup)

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
