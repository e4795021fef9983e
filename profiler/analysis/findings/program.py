"""A run as the rules see it: its rows, and whose code each one is."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from profile_codelet.profiler.analysis.bounds.evidence import data_of_run
from profile_codelet.profiler.analysis.cost.sampled_loops import LoopCosts
from profile_codelet.profiler.analysis.quota import is_held_by_quota
from profile_codelet.profiler.model.ceilings import Ceilings
from profile_codelet.profiler.model.code import CodeMap, Loop
from profile_codelet.profiler.model.diagnosis import Processor
from profile_codelet.profiler.model.nest import nest_of
from profile_codelet.profiler.model.profile import Profile, Row, RowRun, Run
from profile_codelet.profiler.model.recording import READY_S
from profile_codelet.profiler.model.work import Dependence
from profile_codelet.profiler.objfile.cython_names import is_cython_symbol

Language = Literal["c", "fortran", "rust", "numba", "cython"]
"""`c` also stands for C++, and for whatever is not known."""
Advice = Mapping[Language, str]
"""It must have an entry for `c`, which stands in for the languages that have none."""

_INSTALLED = re.compile(
    r"^/(usr/)?(lib|lib64|libexec|s?bin)/|^/(nix/store|snap|opt/intel)/"
    r"|/(site|dist)-packages/(?!profile_codelet/)|conda[^/]*/(envs/[^/]+/)?(lib|bin)/"
)
_SIGNATURE_LINES = 3
_CROWDED_SHARE = 0.15
_FORTRAN_FILE = re.compile(r"\.f(or|\d\d)?$", re.IGNORECASE)


class MeasuredRow(NamedTuple):
    """A row with its figures in the run."""

    row: Row
    figures: RowRun

    @property
    def place(self) -> tuple[int, int | None]:
        """The index of the function in the CodeMap, and the id of the loop."""
        return self.figures.code[0]

    @property
    def trips(self) -> float | None:
        return self.figures.work.trips if self.figures.work else None

    @property
    def dependence(self) -> Dependence | None:
        work = self.figures.work
        return work.body.dependence if work and work.body else None

    @property
    def name(self) -> str:
        """For a sentence."""
        source = self.row.source
        return f"the loop at line {source.line}" if source else self.row.name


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
        """Of the quiet time. Thresholds scale with it, so sleeping hides no finding."""
        run, quiet_s = self.run, self.quiet_wall_s
        return 1 - (run.idle_s - (run.preempted_s or 0.0)) / quiet_s if quiet_s else 1.0

    @cached_property
    def ready_s(self) -> float:
        """How long threads waited for a core, summed over them."""
        return sum(it.value for it in self.run.trace.recording.amounts.get(READY_S, ()))

    @cached_property
    def is_crowded(self) -> bool:
        """Whether threads that should have run side by side had to take turns."""
        waited_beside_another_s = self.ready_s - (self.run.preempted_s or 0.0)
        is_parallel = sum(it.samples > 0 for it in self.run.threads) > 1
        return is_parallel and waited_beside_another_s > _CROWDED_SHARE * self.run.cpu_s

    @cached_property
    def quiet_wall_s(self) -> float:
        """The elapsed time that the run would have had with the machine to itself."""
        run = self.run
        if self.is_crowded:
            return sum(map(self._quiet_s, self.rows("function"))) + (run.blocked_s or 0.0)
        return run.trace.recording.wall_s - (run.preempted_s or 0.0)

    def share_pct(self, entry: MeasuredRow) -> float:
        """Of the quiet time, with inner loops. All gains are shares of that."""
        return 100 * self._quiet_s(entry) / self.quiet_wall_s if self.quiet_wall_s > 0 else 0.0

    def own_share_pct(self, entry: MeasuredRow) -> float:
        figures, whole_pct = entry.figures, entry.figures.inclusive_pct
        return self.share_pct(entry) * figures.coverage_pct / whole_pct if whole_pct else 0.0

    def seconds_by_thread(self, entry: MeasuredRow) -> Mapping[str, float]:
        """With inner loops."""
        if entry.row.kind == "function":
            return entry.figures.thread_s
        seconds: defaultdict[str, float] = defaultdict(float)
        for row in nest_of(self.profile, entry.row):
            for thread, own_s in (row.runs[0].thread_s if row.runs[0] else {}).items():
                seconds[thread] += own_s
        return seconds

    def _quiet_s(self, entry: MeasuredRow) -> float:
        if not self.is_crowded:
            return entry.figures.elapsed_pct / 100 * self.run.trace.recording.wall_s
        if self.category(entry) in ("OMP", "MPI"):
            return 0.0
        cpu_s = entry.figures.inclusive_pct / 100 * self.run.cpu_s
        return max([cpu_s / self.cores, *self.seconds_by_thread(entry).values()])

    @cached_property
    def has_ranks(self) -> bool:
        return len({thread.rank for thread in self.run.threads} - {None}) > 1

    @property
    def cores(self) -> float:
        """Ranks may be pinned to a core each, or lie on other machines."""
        cores = len(self.run.threads) if self.has_ranks else self.processor.cores or 1
        return min(cores, self.run.trace.subject.cpu_quota or cores)

    @cached_property
    def data_bytes(self) -> float:
        return data_of_run(self.profile)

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

    def outer(self, entry: MeasuredRow) -> MeasuredRow | None:
        """The loop around a loop."""
        row = self.profile.rows[entry.row.parent or 0]
        figures = row.runs[0]
        return (
            MeasuredRow(row, figures) if row.kind == "loop" and figures and figures.code else None
        )

    def inner(self, entry: MeasuredRow) -> list[MeasuredRow]:
        """The loops directly inside a row, the hottest first."""
        rows = (row for row in nest_of(self.profile, entry.row) if row.parent == entry.row.id)
        return [MeasuredRow(row, it) for row in rows if (it := row.runs[0]) and it.code]

    def source_text(self, file: str | None, first: int, last: int) -> str:
        """As far as the profile has these lines, and they are those that were compiled."""
        saved = self.code.sources.get(file or "")
        if saved is None or saved.stale:
            return ""
        return "\n".join(text for line, text in saved.lines.items() if first <= line <= last)

    def heading(self, function_index: int) -> str:
        """The source around a function's first line: decorators and parameters."""
        function = self.code.functions[function_index].function
        line = function.line or 0
        return self.source_text(function.file, line - _SIGNATURE_LINES, line + _SIGNATURE_LINES)

    def directives(self, entry: MeasuredRow) -> str:
        """A loop's statement, with the lines just above it."""
        source = entry.row.source
        return self.source_text(source.file, source.line - 2, source.line) if source else ""

    def functions_in(self, category: str) -> list[MeasuredRow]:
        return [entry for entry in self.rows("function") if self.category(entry) == category]

    def category(self, entry: MeasuredRow) -> str:
        return self.code.functions[entry.place[0]].category

    def can_be_changed(self, function_index: int) -> bool:
        return self.why_no_advice(function_index) is None

    def why_no_advice(self, function_index: int) -> str | None:
        sampled = self.code.functions[function_index]
        module = self.run.trace.recording.modules[sampled.module]
        if module.kind == "anonymous":
            return "It was generated at run time"
        is_own = module.kind == "jit" or (
            module.kind == "file" and not _INSTALLED.search(module.path)
        )
        if sampled.category != "Exe" or not is_own:
            return "It is installed code"
        return "It is written in Go" if (sampled.function.file or "").endswith(".go") else None

    def worded(self, advice: Advice | str, function_index: int) -> str:
        if isinstance(advice, str):
            return advice
        return advice.get(self.language(function_index), advice["c"])

    def language(self, function_index: int) -> Language:
        sampled = self.code.functions[function_index]
        producer, file = sampled.function.producer or "", sampled.function.file or ""
        if self.run.trace.recording.modules[sampled.module].kind == "jit":
            return "numba"
        if is_cython_symbol(sampled.function.symbol):
            return "cython"
        if re.search("fortran|flang", producer, re.IGNORECASE) or _FORTRAN_FILE.search(file):
            return "fortran"
        is_rust = "rustc" in producer or re.search(r"^_R|17h\w{16}E", sampled.function.symbol)
        return "rust" if is_rust else "c"
