"""Builds a profile: sorts a forest of rows and gives each its figures in every run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from profile_codelet.profiler.analysis.bounds.joined import with_bounds_of
from profile_codelet.profiler.analysis.bounds.rows import with_bounds
from profile_codelet.profiler.analysis.calls import CallGraph, functions_in_use, stack_tree
from profile_codelet.profiler.analysis.cost.sampled_loops import LoopCosts
from profile_codelet.profiler.analysis.figures import RunFigures
from profile_codelet.profiler.analysis.idle import split_idle
from profile_codelet.profiler.analysis.namesakes import tell_apart
from profile_codelet.profiler.analysis.python.lines import installed_program_notes, python_figures
from profile_codelet.profiler.analysis.python.splice import spliced_stacks
from profile_codelet.profiler.analysis.quota import quota_warnings
from profile_codelet.profiler.analysis.tree import Node, forest_of, function_node, walk
from profile_codelet.profiler.model.code import Function, SourceRange
from profile_codelet.profiler.model.profile import (
    CodeKey,
    Profile,
    Row,
    RowRun,
    Run,
    StackNode,
    Trace,
)

FEW_SAMPLES = 100
_SAMPLES_BEYOND_CHANCE = 10


class PlacedNode(NamedTuple):
    node: Node
    root: Node
    parent: int | None
    depth: int


def single_profile(trace: Trace, costs: LoopCosts | None = None) -> Profile:
    return with_bounds(_figured([trace], sampled_forest(trace)), costs or LoopCosts(trace))


def sampled_forest(trace: Trace, run: int = 0) -> list[Node]:
    """A window of a run leaves out the functions that ran only before or after it."""
    used = functions_in_use(trace)
    forest = forest_of(trace, run)
    return [root for root in forest if any(key.function in used for key in root.code[run])]


def static_profile(module_name: str, functions: Sequence[Function]) -> Profile:
    """The loop nests alone, in the order given."""
    forest = [function_node(module_name, function, 0, 0) for function in functions]
    tell_apart(forest)
    return Profile((), tuple(_row(i, at, ()) for i, at in enumerate(_in_tree_order(forest))))


def tabulate(traces: Sequence[Trace], forest: list[Node]) -> Profile:
    profile = _figured(traces, forest)
    for run, trace in enumerate(traces):
        if trace.recording.work:
            profile = with_bounds_of(single_profile(trace), profile, run)
    return profile


def _figured(traces: Sequence[Trace], forest: list[Node]) -> Profile:
    by_run = [RunFigures(trace, run, forest) for run, trace in enumerate(traces)]
    _sort(forest, by_run)
    tell_apart(forest)
    placed = list(_in_tree_order(forest))
    parents = [at.parent for at in placed]
    runs: list[Run] = []
    columns: list[list[RowRun | None]] = []
    for run, figures in enumerate(by_run):
        row_of = {key: i for i, at in enumerate(placed) for key in at.node.code.get(run, ())}
        stacks = stack_tree(figures.trace, row_of, parents)
        calls = None
        if figures.trace.recording.has_stacks:
            users_loops = {i for i, at in enumerate(placed) if figures.is_users_loop(at.node)}
            calls = CallGraph(stacks, parents, users_loops)
        columns.append([figures.of(at.node, at.root, i, calls) for i, at in enumerate(placed)])
        runs.append(_with_python(_run(f"run_{run}", figures, stacks, calls), row_of, parents))
    rows = (_row(i, at, tuple(column[i] for column in columns)) for i, at in enumerate(placed))
    return Profile(tuple(runs), tuple(rows))


def _with_python(run: Run, row_of: Mapping[CodeKey, int], parents: Sequence[int | None]) -> Run:
    trace = run.trace
    if (python := trace.recording.python) is None:
        return run
    if trace.recording.has_stacks:
        run = replace(run, stacks=spliced_stacks(trace, python, row_of, parents))
    figures = python_figures(trace, row_of)
    warnings = (*run.warnings, *installed_program_notes(trace, figures))
    return replace(run, python=figures, warnings=warnings)


def _sort(forest: list[Node], by_run: Sequence[RunFigures]) -> None:
    """By inclusive coverage in the first run; later runs order what that one lacks."""

    def heaviest_first(node: Node) -> list[float]:
        return [-figures.inclusive[node].cpu_s for figures in by_run]

    forest.sort(key=heaviest_first)
    for node in list(walk(forest)):
        node.children.sort(key=heaviest_first)


def _in_tree_order(forest: Sequence[Node]) -> Iterator[PlacedNode]:
    pending = [PlacedNode(root, root, None, 0) for root in reversed(forest)]
    row = 0
    while pending:
        at = pending.pop()
        yield at
        pending += [PlacedNode(c, at.root, row, at.depth + 1) for c in reversed(at.node.children)]
        row += 1


def _row(row: int, at: PlacedNode, runs: tuple[RowRun | None, ...]) -> Row:
    function, loop = at.root.function, at.node.loop
    entry = function.ranges[0][0] if function.ranges else None
    return Row(
        id=row,
        parent=at.parent,
        depth=at.depth,
        kind="loop" if loop else "function",
        name=f"Loop {loop.id}" if loop else function.name,
        function=function.name,
        full_name=function.full_name,
        module=at.root.module,
        loop_id=loop.id if loop else None,
        address=loop.header if loop else entry,
        source=loop.source if loop else _function_source(function),
        compilation_options=None if loop else function.producer,
        runs=runs,
        irreducible=bool(loop and loop.irreducible),
        part=loop.part if loop else None,
        part_of=loop.part_of if loop else None,
    )


def _function_source(function: Function) -> SourceRange | None:
    if function.file is None or function.line is None:
        return None
    return SourceRange(function.file, function.line, function.line, function.line)


def _run(
    name: str, figures: RunFigures, stacks: tuple[StackNode, ...], calls: CallGraph | None
) -> Run:
    trace = figures.trace
    recording = trace.recording
    wall_s = recording.wall_s
    threads = figures.threads()
    # Sparse samples may miss a stretch that a thread's clock proves was not idle.
    idle_s = max(0.0, wall_s - max([figures.whole.elapsed_s, *(it.cpu_s for it in threads)]))
    preempted_s, blocked_s = split_idle(trace, idle_s)
    warnings = (
        *_sampling_warnings(figures),
        *quota_warnings(trace, figures.cpu_s, idle_s),
        *recording.warnings,
        *trace.code.warnings,
        *trace.subject.notes,
    )
    return Run(
        name=name,
        trace=trace,
        cpu_s=figures.cpu_s,
        samples=figures.whole.hits,
        threads=threads,
        serial_pct=min(100.0, 100 * sum(recording.serial_s) / wall_s) if wall_s else None,
        idle_s=idle_s,
        unfollowed_pct=calls.unfollowed_pct() if calls else None,
        stacks=stacks,
        warnings=tuple(dict.fromkeys(warnings)),
        preempted_s=preempted_s,
        blocked_s=blocked_s,
    )


def _sampling_warnings(figures: RunFigures) -> Iterator[str]:
    recording, samples = figures.trace.recording, figures.whole.hits
    rate = "perf's -F" if recording.sampler == "perf.data" else "--frequency"
    if not samples and figures.cpu_s * recording.frequency_hz > _SAMPLES_BEYOND_CHANCE:
        yield (
            f"No samples: all {1000 * figures.cpu_s:.1f} ms of CPU time passed in the kernel, or "
            "where the sampler could not look."
        )
    elif not samples:
        yield (
            f"No samples: the run was too short or too idle, with {1000 * figures.cpu_s:.1f} ms of "
            "CPU time. Give it more work, or raise --frequency."
        )
    elif samples < FEW_SAMPLES:
        yield f"Shares from so few samples ({samples}) are rough: run longer or raise {rate}."
    if recording.lost:
        yield f"{recording.lost:,} samples were lost, and count as [unsampled]. Lower {rate}."
    if recording.throttled:
        yield f"The kernel throttled sampling {recording.throttled:,} times. Lower {rate}."
