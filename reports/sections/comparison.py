"""Several runs: what each was, and what changed between them."""

from profile_codelet.profiler.model.comparison import Change, WorkChange
from profile_codelet.profiler.model.profile import Profile, Row, Run
from profile_codelet.reports.blocks import Block, Cell, Column, Facts, Paragraph, Table
from profile_codelet.reports.text import change_text, format_seconds, printable
from profile_codelet.reports.view import Outline, row_title

MEASURE_NAMES = {"flops": "FLOPs", "iterations": "iterations", "bytes": "bytes"}
MOST_CAUSES = 5
# A row is not listed beside an inner loop that holds this much of its change.
EXPLAINED_SHARE = 0.8


def comparison_blocks(profile: Profile) -> list[Block]:
    """Lists, not tables: in Markdown the first table is the tree."""
    codelets = [run.trace.subject.codelet for run in profile.runs]
    facts = [dict(codelet.facts) if codelet else {} for codelet in codelets]
    shared = {key: text for key, text in facts[0].items() if all(f.get(key) == text for f in facts)}
    items = [(label[:1].upper() + label[1:], text) for label, text in shared.items()]
    titles_differ = len({run.trace.subject.title for run in profile.runs}) > 1
    for run, own in zip(profile.runs, facts, strict=True):
        names = filter(None, [run.file, run.trace.subject.title if titles_differ else None])
        differing = [f"{label} {text}" for label, text in own.items() if label not in shared]
        items.append((run.name, "; ".join([*names, *differing, _run_text(run)])))
    blocks: list[Block] = [Facts(items)]
    blocks += [_verdict(run, run.change) for run in profile.runs if run.change]
    return blocks


def _run_text(run: Run) -> str:
    codelet, repeats = run.trace.subject.codelet, len(run.trace.repeat_slices)
    if codelet:
        parts = [f"{format_seconds(codelet.median_s)} a repetition"]
        parts += [] if codelet.gflops is None else [f"{codelet.gflops:.1f} GFLOP/s"]
    else:
        wall_s, cpu_s = run.trace.recording.wall_s / repeats, run.cpu_s / repeats
        parts = [f"{format_seconds(wall_s)} wall", f"{format_seconds(cpu_s)} CPU"]
    parts += [f"over {repeats} runs"] if repeats > 1 else []
    parts += [] if run.efficiency_pct is None else [f"efficiency {run.efficiency_pct:.0f}%"]
    return ", ".join([*parts, f"{run.samples:,} samples ({run.trace.recording.sampler})"])


def _verdict(run: Run, change: Change) -> Paragraph:
    measure = "CPU time per repetition" if run.trace.subject.codelet else "CPU time"
    finding = {"same": "differs from run_0 by no more than the noise"}.get(
        change.verdict, f"is {change.verdict} than run_0"
    )
    detail = f"{format_seconds(change.before_s)} → {format_seconds(change.after_s)}"
    if change.change_pct is not None:
        detail += f", {change.change_pct:+.1f}% ({interval_text(change)})"
    text = f"{run.name} {finding}: {measure} {detail}."
    if change.work and change.work.cause:
        text += f" It does {cause_text(change.work)}."
    if change.verdict == "same":
        return Paragraph(text)
    return Paragraph(text, "good" if change.verdict == "faster" else "warning")


def interval_text(change: Change) -> str:
    return "{:+.1f} to {:+.1f}%".format(*change.interval_pct) if change.interval_pct else ""


def cause_text(work: WorkChange) -> str:
    """`less work at the same rate (FLOPs -50%)`; the same means within the intervals."""
    if not work.cause or work.change_pct is None or work.rate_change_pct is None:
        return f"work unknown ({work.unknown})" if work.unknown else "work unknown"
    amount, pace, measure = "the same", "at the same rate", MEASURE_NAMES.get(work.measure or "")
    figures = [f"{measure} {work.change_pct:+.0f}%"]
    if work.cause != "rate":
        amount = "less" if work.change_pct < 0 else "more"
    if work.cause != "work":
        pace = "at a lower rate" if work.rate_change_pct < 0 else "at a higher rate"
        figures.append(f"rate {work.rate_change_pct:+.0f}%")
    return f"{amount} work {pace} ({', '.join(figures)})"


def cause_blocks(outline: Outline) -> list[Block]:
    """For the terminal, whose tree has the changes themselves: the causes of the largest."""
    found = [
        (abs(change.after_s - change.before_s), run.name, row, change_text(change), change.work)
        for index, run in enumerate(outline.profile.runs)
        for row in outline.shown
        if row.changes and (change := row.changes[index]) and change.work
        if not _is_explained_inside(outline, row, index, change)
    ]
    found.sort(key=lambda it: -it[0])
    names_runs = len(outline.profile.runs) > 2
    return [
        Paragraph(f"{row_title(row)}{f' in {run}' * names_runs}: {change}; {cause_text(work)}.")
        for _, run, row, change, work in found[:MOST_CAUSES]
    ]


def _is_explained_inside(outline: Outline, row: Row, run: int, change: Change) -> bool:
    inner = (it.changes[run] for it in outline.children.get(row.id, ()) if it.changes)
    inner_s = sum(it.after_s - it.before_s for it in inner if it and it.work and it.work.cause)
    own_s = change.after_s - change.before_s
    return inner_s * own_s >= EXPLAINED_SHARE * own_s**2


def regression_text(run: Run, row: Row | None, change: Change) -> str:
    subject = printable(row_title(row)) if row else "the whole run"
    times = f"{format_seconds(change.before_s)} → {format_seconds(change.after_s)}"
    cause = f": {printable(cause_text(change.work))}" if change.work and change.work.cause else ""
    return f"Regression in {run.name}: {subject}, {times}, {change_text(change)}{cause}"


def difference_blocks(outline: Outline) -> list[Block]:
    table = _scaling_table(outline) if outline.is_scaling else _changes_table(outline)
    return [table] if table else []


def _changes_table(outline: Outline) -> Table | None:
    """The rows that changed beyond the noise."""
    runs = outline.profile.runs
    has_causes = any(it and it.work for row in outline.shown for it in row.changes)
    rows: list[list[Cell]] = [
        [
            runs[index].name,
            row_title(row),
            format_seconds(change.before_s),
            format_seconds(change.after_s),
            change_text(change),
            interval_text(change),
            *([cause_text(change.work) if change.work else None] if has_causes else []),
        ]
        for row in outline.shown
        for index, change in enumerate(row.changes)
        if change and change.verdict != "same"
    ]
    names = ["Run", "Row", "CPU time in run_0", "CPU time", "Change", "95% interval"]
    return Table(names + ["Work or rate"] * has_causes, rows, "Changes") if rows else None


def _scaling_table(outline: Outline) -> Table:
    columns: list[str | Column] = ["Row"]
    for run in outline.profile.runs:
        threads = run.trace.subject.codelet.threads if run.trace.subject.codelet else None
        columns.append(Column(f"Efficiency {run.name}, threads: {threads} (%)", ".1f"))
    rows: list[list[Cell]] = [
        [row_title(row), *(figures.efficiency_pct if figures else None for figures in row.runs)]
        for row in outline.shown
    ]
    return Table(columns, rows, "Scaling")
