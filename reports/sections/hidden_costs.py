"""Where page faults and further events fall, which the tree's times don't show."""

from collections.abc import Callable, Iterable

from profile_codelet.profiler.model.profile import Profile, Row, RowRun
from profile_codelet.profiler.model.recording import KERNEL
from profile_codelet.reports.blocks import Block, Paragraph
from profile_codelet.reports.text import estimate_text, format_seconds
from profile_codelet.reports.view import row_title

# Every program spends a little in the kernel as it starts.
LEAST_KERNEL_PCT, LEAST_KERNEL_S = 3.0, 0.02
# A fault takes a microsecond or a few, and up to this long if it clears a huge page.
LONGEST_FAULT_S = 500e-6
MOST_PLACES = 3
LEAST_PLACE_PCT = 5.0

CountOf = Callable[[RowRun], float | None]


def hidden_cost_blocks(profile: Profile) -> list[Block]:
    return [*fault_blocks(profile), *event_blocks(profile)]


def fault_blocks(profile: Profile) -> list[Block]:
    return _of_each_run(profile, lambda run: [_faults_sentence(profile, run)])


def event_blocks(profile: Profile) -> list[Block]:
    return _of_each_run(profile, lambda run: _event_sentences(profile, run))


def _of_each_run(profile: Profile, sentences: Callable[[int], Iterable[str | None]]) -> list[Block]:
    return [
        Paragraph(f"{run.name}: {sentence}" if len(profile.runs) > 1 else sentence)
        for index, run in enumerate(profile.runs)
        for sentence in filter(None, sentences(index))
    ]


def _faults_sentence(profile: Profile, run: int) -> str | None:
    rows = (row.runs[run] for row in profile.rows if row.module == KERNEL.name)
    kernel_pct = sum(figures.coverage_pct for figures in rows if figures)
    kernel_s = kernel_pct / 100 * profile.runs[run].cpu_s
    if kernel_pct < LEAST_KERNEL_PCT or kernel_s < LEAST_KERNEL_S:
        return None
    if not (counts := _own_counts(profile, run, lambda figures: figures.page_faults)):
        return None
    faults = sum(count for _, count in counts)
    kernel = f"{KERNEL.name} took {format_seconds(kernel_s)}"
    if faults * LONGEST_FAULT_S < kernel_s / 2:
        return f"{kernel}, mostly not for page faults ({estimate_text(faults)})."
    each = format_seconds(kernel_s / faults)
    return f"{kernel}, or {each} for each of {estimate_text(faults)} page faults{_places(counts)}."


def _event_sentences(profile: Profile, run: int) -> list[str]:
    names = {name for row in profile.rows if (it := row.runs[run]) for name in it.events or ()}
    return [_event_sentence(profile, run, name) for name in sorted(names)]


def _event_sentence(profile: Profile, run: int, name: str) -> str:
    counts = _own_counts(profile, run, lambda figures: (figures.events or {}).get(name))
    return f"Event {name}: {estimate_text(sum(count for _, count in counts))}{_places(counts)}."


def _own_counts(profile: Profile, run: int, count_of: CountOf) -> list[tuple[Row, float]]:
    """Each row's count without that of the loops inside it; nothing if it was not recorded."""
    own: dict[int, float] = {}
    for row in profile.rows:
        if (figures := row.runs[run]) and (count := count_of(figures)) is not None:
            own[row.id] = count
            if row.parent is not None and row.parent in own:
                own[row.parent] -= count
    return [(profile.rows[row], max(0.0, count)) for row, count in own.items()]


def _places(counts: list[tuple[Row, float]]) -> str:
    total = sum(count for _, count in counts)
    if not total:
        return ""
    largest = sorted(counts, key=lambda it: -it[1])[:MOST_PLACES]
    places = [
        f"{count / total:.0%} in {row_title(row, with_notes=False)}"
        for rank, (row, count) in enumerate(largest)
        if not rank or 100 * count / total >= LEAST_PLACE_PCT
    ]
    return f": {'; '.join(places)}"
