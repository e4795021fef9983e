"""The analysed result: runs, and the tree of rows that every report renders."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from profile_codelet.profiler.model.ceilings import Ceilings, CeilingShare
from profile_codelet.profiler.model.code import CodeMap, LoopPart, SourceRange
from profile_codelet.profiler.model.comparison import Change
from profile_codelet.profiler.model.diagnosis import Diagnosis
from profile_codelet.profiler.model.python import PythonFigures
from profile_codelet.profiler.model.recording import Recording
from profile_codelet.profiler.model.summary import Summary
from profile_codelet.profiler.model.work import Bound, Work

USER_CATEGORIES = frozenset({"Exe", "Others"})
"""Code that may be the user's own: the program, and libraries that no other category claims."""


@dataclass(frozen=True)
class CodeletRun:
    """What the harness knows of a codelet's timed repetitions.

    `flops` counts one repetition as for direct convolution; `executed_flops` is what the kernel
    really does. `data_bytes` is the size of its inputs and outputs, each counted once.
    """

    name: str
    facts: Mapping[str, str]
    threads: int
    worker_tids: tuple[int, ...]
    repetitions_by_repeat: tuple[int, ...]
    median_s: float
    quartiles_s: tuple[float, float]
    flops: float | None = None
    executed_flops: float | None = None
    data_bytes: int | None = None
    checked: bool = False
    relative_error: float | None = None
    cycles: int | None = None
    instructions: int | None = None

    @property
    def repetitions(self) -> int:
        return sum(self.repetitions_by_repeat)

    @property
    def ipc(self) -> float | None:
        return self.instructions / self.cycles if self.cycles and self.instructions else None

    @property
    def gflops(self) -> float | None:
        return None if self.flops is None else self.flops / self.median_s / 1e9


@dataclass(frozen=True)
class Subject:
    """What ran, and where. `notes` are hints and warnings from outside the sampler.

    `cpu_quota` is how many CPUs' worth of time its cgroups allowed.
    """

    title: str
    host: str
    cpu: str
    codelet: CodeletRun | None = None
    exit_status: int | None = None
    complete: bool = True
    ranks: int | None = None
    notes: tuple[str, ...] = ()
    cpu_quota: float | None = None
    ceilings: Ceilings | None = None
    clock_ghz: float | None = None  # Measured, also where there are no ceilings.


@dataclass(frozen=True)
class Trace:
    """All the evidence of one run: rows are computed from this alone.

    With `--repeat`, the runs lie end to end in the recording and `repeat_slices` holds the first
    slice of each.
    """

    subject: Subject
    recording: Recording
    code: CodeMap
    repeat_slices: tuple[int, ...] = (0,)

    @property
    def rounds_by_repeat(self) -> tuple[int, ...]:
        """How often the work was done: a codelet repeats it for a fixed time, a program once."""
        codelet = self.subject.codelet
        return codelet.repetitions_by_repeat if codelet else (1,) * len(self.repeat_slices)


@dataclass(frozen=True)
class ThreadTime:
    """One thread's totals. `key` is its name in `RowRun.thread_s`."""

    key: str
    name: str
    pid: int
    rank: int | None
    cpu_s: float
    samples: int


class StackNode(NamedTuple):
    """A node of the tree of stacks, with loops as frames. A parent comes before its children.

    A Python frame has no row, but an index into `PythonStacks.places`. A node with neither stands
    where stacks could not be followed further.
    """

    row: int | None
    parent: int | None
    own_s: float
    python: int | None = None


@dataclass(frozen=True)
class Run:
    """One set of columns. `idle_s` is the time during which no thread ran.

    `change` and `file`, which the run was read from, are set in a comparison; `efficiency_pct` in
    a scaling table.
    """

    name: str
    trace: Trace
    cpu_s: float
    samples: int
    threads: tuple[ThreadTime, ...]
    serial_pct: float | None
    idle_s: float
    unfollowed_pct: float | None
    stacks: tuple[StackNode, ...]
    warnings: tuple[str, ...]
    diagnosis: Diagnosis = field(default_factory=Diagnosis)
    change: Change | None = None
    efficiency_pct: float | None = None
    file: str | None = None
    # These split `idle_s`: a thread was ready but had no core, or none was ready.
    preempted_s: float | None = None
    blocked_s: float | None = None
    summary: Summary | None = None
    python: PythonFigures | None = None


@dataclass(frozen=True)
class Call:
    """Time that passed in calls between two rows: `row` is the id of the other one."""

    row: int
    share_pct: float


class CodeKey(NamedTuple):
    """A loop without its inner loops, or a function without its loops."""

    function: int  # An index into `CodeMap.functions`.
    loop: int | None  # The loop's id.


@dataclass(frozen=True)
class RowRun:
    """A row's figures in one run; docs/table.md has the formulas.

    Saved profiles hold these fields, so a new one needs a default: None, for unknown.
    """

    code: tuple[CodeKey, ...]  # What the row stands for in the run's CodeMap.
    samples: int
    coverage_pct: float
    inclusive_pct: float
    interval_pct: tuple[float, float] | None
    max_time_s: float | None  # None for time of no known thread, as is the deviation.
    wall_time_s: float
    threads: int
    deviation_pct: float | None
    elapsed_pct: float
    imbalance: float | None
    categories: Mapping[str, float] | None
    thread_s: Mapping[str, float]
    timeline_s: tuple[float, ...]  # Inclusive CPU time per slice; empty without any.
    with_calls_pct: float | None = None
    callees: tuple[Call, ...] = ()  # Direct ones only, as are the callers.
    callers: tuple[Call, ...] = ()
    calling_loops: tuple[Call, ...] = ()  # The user's nearest loops on the stack.
    efficiency_pct: float | None = None
    work: Work | None = None
    bound: Bound | None = None
    bound_reason: str | None = None  # A sentence: the evidence for `bound`, or why there is none.
    page_faults: float | None = None  # Estimated, inner loops included, as are the events.
    events: Mapping[str, float] | None = None
    ceiling: CeilingShare | None = None  # Of a loop with its inner loops.


@dataclass(frozen=True)
class Row:
    """A function or a loop. `runs` has one entry per run, None where the run lacks this code.

    In a comparison so has `changes`, None for run_0 and for rows too small to be tested.
    """

    id: int
    parent: int | None
    depth: int
    kind: Literal["function", "loop"]
    name: str
    function: str
    full_name: str
    module: str
    loop_id: int | None
    address: int | None
    source: SourceRange | None
    compilation_options: str | None
    runs: tuple[RowRun | None, ...]
    changes: tuple[Change | None, ...] = ()
    irreducible: bool = False
    part: LoopPart | None = None  # As in `Loop`, as is the next.
    part_of: int | None = None


@dataclass(frozen=True)
class Profile:
    """Rows come in tree order, and a row's id is its index. `loops` makes one without runs."""

    runs: tuple[Run, ...]
    rows: tuple[Row, ...]
