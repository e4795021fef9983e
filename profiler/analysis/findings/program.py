"""A run as the rules see it: its rows, and whose code each one is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from profile_codelet.profiler.analysis.cost.sampled_loops import LoopCosts
from profile_codelet.profiler.analysis.quota import is_held_by_quota
from profile_codelet.profiler.model.ceilings import Ceilings
from profile_codelet.profiler.model.code import CodeMap, Loop
from profile_codelet.profiler.model.diagnosis import Processor
from profile_codelet.profiler.model.profile import Profile, Row, RowRun, Run

Language = Literal["c", "fortran", "rust", "numba"]
"""`c` also stands for C++, and for whatever is not known."""

_INSTALLED = re.compile(
    r"^/(usr/)?(lib|lib64|libexec|s?bin)/|^/(nix/store|snap|opt/intel)/"
    r"|/(site|dist)-packages/(?!profile_codelet/)|conda[^/]*/(envs/[^/]+/)?(lib|bin)/"
)
_FORTRAN_FILE = re.compile(r"\.f(or|\d\d)?$", re.IGNORECASE)


class MeasuredRow(NamedTuple):
    """A row with its figures in the run."""

    row: Row
    figures: RowRun

    @property
    def place(self) -> tuple[int, int | None]:
        """The index of the function in the CodeMap, and the id of the loop."""
        return self.figures.code[0]


@dataclass(frozen=True)
class Program:
    profile: Profile
    costs: LoopCosts | None  # Where the bounds have worked some out already.
    processor: Processor

    @property
    def run(self) -> Run:
        return self.profile.runs[0]

    @property
    def code(self) -> CodeMap:
        return self.run.trace.code

    @cached_property
    def loop_costs(self) -> LoopCosts:
        return self.costs or LoopCosts(self.run.trace, self.processor.mca_model)

    @property
    def ceilings(self) -> Ceilings | None:
        ceilings = self.run.trace.subject.ceilings
        return ceilings if ceilings and ceilings.is_sound else None

    @property
    def running_share(self) -> float:
        """Of the elapsed time. Thresholds scale with it, so a busy machine hides no finding."""
        wall_s = self.run.trace.recording.wall_s
        return 1 - self.run.idle_s / wall_s if wall_s else 1.0

    @property
    def is_held_by_quota(self) -> bool:
        return is_held_by_quota(self.run.trace, self.run.cpu_s, self.run.idle_s)

    def rows(self, kind: str | None = None) -> Iterator[MeasuredRow]:
        for row in self.profile.rows:
            figures = row.runs[0]
            if figures is not None and figures.code and kind in (None, row.kind):
                yield MeasuredRow(row, figures)

    def loop(self, function_index: int, loop_id: int | None) -> Loop | None:
        return self.loop_costs.loop(function_index, loop_id)

    def functions_in(self, category: str) -> list[MeasuredRow]:
        return [entry for entry in self.rows("function") if self.category(entry) == category]

    def category(self, entry: MeasuredRow) -> str:
        return self.code.functions[entry.place[0]].category

    def can_be_changed(self, function_index: int) -> bool:
        """False for installed programs and libraries, which the user did not compile."""
        sampled = self.code.functions[function_index]
        module = self.run.trace.recording.modules[sampled.module]
        return sampled.category == "Exe" and (
            module.kind == "jit" or (module.kind == "file" and not _INSTALLED.search(module.path))
        )

    def language(self, function_index: int) -> Language:
        sampled = self.code.functions[function_index]
        producer, file = sampled.function.producer or "", sampled.function.file or ""
        if self.run.trace.recording.modules[sampled.module].kind == "jit":
            return "numba"
        if re.search("fortran|flang", producer, re.IGNORECASE) or _FORTRAN_FILE.search(file):
            return "fortran"
        is_rust = "rustc" in producer or re.search(r"^_R|17h\w{16}E", sampled.function.symbol)
        return "rust" if is_rust else "c"
