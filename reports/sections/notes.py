"""What stands under the tree: hidden rows, callers, threads, warnings and hints."""

from collections.abc import Sequence

from profile_codelet.profiler.model.profile import Profile, Run
from profile_codelet.reports.blocks import Block, Cell, Column, Paragraph, Table
from profile_codelet.reports.sections.diagnosis import diagnosis_notes
from profile_codelet.reports.text import counted
from profile_codelet.reports.view import Outline, is_runtime, row_title

LIBRARY_CATEGORIES = frozenset({"Math", "MPI", "String", "Memory", "IO", "Others"})
CALLS_HINT_FROM_PCT = 20.0
MOST_CALLERS = 3


def hidden_blocks(outline: Outline) -> list[Block]:
    profile = outline.profile
    hidden = len(profile.rows) - len(outline.shown)
    if not hidden:
        return []
    shares = " and ".join(f"{outline.hidden_pct(run):.2f}%" for run in range(len(profile.runs)))
    rows = counted(hidden, "row")
    if outline.kept is None:
        limit_pct = outline.view.min_coverage_pct
        text = f"Hidden: {rows} under {limit_pct:g}%, with {shares} of the time. --all shows them."
        return [Paragraph(text, "quiet")]
    shown = {row.id for row in outline.shown}
    others = (it for row in profile.rows if row.id not in shown for it in row.runs if it)
    largest_pct = max((it.inclusive_pct for it in others), default=0.0)
    text = f"Hidden: {rows} of up to {largest_pct:.1f}%, with {shares} of the time."
    return [Paragraph(f"{text} --full or --all shows more.", "quiet")]


def closing_blocks(outline: Outline, findings: Sequence[Block] = ()) -> list[Block]:
    """Callers, findings and hints are those of the last run, which is the newest."""
    profile = outline.profile
    if not profile.runs:
        return []
    blocks: list[Block] = [*filter(None, [callers_table(outline)]), *thread_blocks(outline)]
    return [*blocks, *findings, *diagnosis_notes(profile.runs[-1]), *warning_blocks(profile)]


def thread_blocks(outline: Outline) -> list[Block]:
    runs = range(len(outline.profile.runs)) if outline.view.per_thread else ()
    return [table for run in runs for table in _thread_tables(outline.profile, run)]


def warning_blocks(profile: Profile) -> list[Block]:
    return [*_warnings(profile), *_calls_hint(profile)]


def _warnings(profile: Profile) -> list[Block]:
    runs_by_warning: dict[str, list[str]] = {}
    for run in profile.runs:
        partial = [] if run.trace.subject.complete else ["Saved while the program still ran."]
        for warning in (*partial, *run.warnings):
            runs_by_warning.setdefault(warning, []).append(run.name)
    return [
        Paragraph(
            text if len(runs) == len(profile.runs) else f"{', '.join(runs)}: {text}", "warning"
        )
        for text, runs in runs_by_warning.items()
    ]


def _calls_hint(profile: Profile) -> list[Block]:
    if profile.runs[-1].trace.recording.has_stacks:
        return []
    library_pct = sum(
        figures.coverage_pct
        for row in profile.rows
        if (figures := row.runs[-1])
        and figures.samples
        and LIBRARY_CATEGORIES.intersection(figures.categories or ())
    )
    if library_pct < CALLS_HINT_FROM_PCT:
        return []
    return [
        Paragraph(f"Libraries hold {library_pct:.0f}% of the time: --calls shows who calls them.")
    ]


def callers_table(outline: Outline) -> Table | None:
    """For the functions whose own code is hot."""
    rows, least_pct = outline.profile.rows, outline.view.min_coverage_pct
    lines: list[list[Cell]] = []
    for row in outline.children.get(None, ()):
        figures = row.runs[-1]
        if figures is None or figures.coverage_pct < max(least_pct, 1.0):
            continue
        from_library = "Exe" not in (figures.categories or ()) and not is_runtime(row)
        callers = figures.calling_loops or (figures.callers if from_library else ())
        lines += [
            [row_title(row), row_title(rows[call.row]), call.share_pct]
            for call in callers[:MOST_CALLERS]
            if call.share_pct >= least_pct
        ]
    columns = ("Function", "Called from", Column("Share (%)", ".2f"))
    return Table(columns, lines, "Callers") if lines else None


def _thread_tables(profile: Profile, index: int) -> list[Table]:
    run = profile.runs[index]
    suffix = f" of {run.name}" if len(profile.runs) > 1 else ""
    hottest = _hottest_rows(profile, index)
    ranks = _rank_table(run, f"Ranks{suffix}")
    identity = ["Thread", "Name", "Process", *(["Rank"] if ranks.rows else [])]
    figures = (Column("CPU (s)", ".3f"), "Samples", "Hottest row", Column("Its share (%)", ".1f"))
    lines: list[list[Cell]] = []
    for it in run.threads:
        seconds, title = hottest.get(it.key, (0.0, None))
        share_pct = 100 * seconds / it.cpu_s if it.cpu_s else None
        rank = [it.rank] if ranks.rows else []
        lines.append([it.key, it.name, it.pid, *rank, it.cpu_s, it.samples, title, share_pct])
    threads = Table([*identity, *figures], lines, f"Threads{suffix}")
    return [ranks, threads] if ranks.rows else [threads]


def _hottest_rows(profile: Profile, index: int) -> dict[str, tuple[float, str | None]]:
    """By thread, the row with the most time of its own. A function's leaves out its loops."""
    own_s: dict[tuple[int, str], float] = {}
    function = 0
    for row in profile.rows:
        function = row.id if row.parent is None else function
        for key, seconds in figures.thread_s.items() if (figures := row.runs[index]) else ():
            own_s[row.id, key] = seconds
            if row.id != function:
                own_s[function, key] = own_s.get((function, key), 0.0) - seconds
    hottest: dict[str, tuple[float, str | None]] = {}
    for (row_id, key), seconds in own_s.items():
        if key not in hottest or seconds > hottest[key][0]:
            hottest[key] = (seconds, row_title(profile.rows[row_id]))
    return hottest


def _rank_table(run: Run, title: str) -> Table:
    by_rank: dict[int, list[float]] = {}
    for thread in run.threads:
        if thread.rank is not None:
            by_rank.setdefault(thread.rank, []).append(thread.cpu_s)
    rows: list[list[Cell]] = [[rank, len(s), sum(s)] for rank, s in sorted(by_rank.items())]
    return Table(["Rank", "Threads", Column("CPU (s)", ".3f")], rows, title)
