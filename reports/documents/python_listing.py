"""A Python file with the shares of its lines, as `annotate` shows it."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import NamedTuple

from profile_codelet.profiler.model.profile import Profile
from profile_codelet.profiler.model.python import PythonLine
from profile_codelet.reports.blocks import Block, Cell, Facts, Paragraph, Verbatim
from profile_codelet.reports.sections.diagnosis import finding_data, finding_facts
from profile_codelet.reports.sections.python import rows_beneath

_CONTEXT_LINES, _LEAST_SHOWN_PCT, _MOST_BENEATH = 2, 0.5, 3
_TITLES = ("Share", "Interp.", "Native", "Kernel", "+Calls")
_KEY = "Shares are percent of the run's CPU time. +Calls adds your own functions that a line calls."


class PythonListing(NamedTuple):
    """Of the first run. Unless `is_whole`, only the hot lines and their neighbours are shown."""

    profile: Profile
    file: str
    is_whole: bool

    @property
    def lines(self) -> dict[int, PythonLine]:
        figures = self.profile.runs[0].python
        return {it.line: it for it in (figures.lines if figures else ()) if it.file == self.file}

    def blocks(self) -> Iterator[Block]:
        run, lines = self.profile.runs[0], self.lines
        share_pct = sum(it.share_pct for it in lines.values())
        yield Paragraph(f"{self.file}: {share_pct:.2f}% of the CPU time", "good")
        source = run.trace.code.sources.get(self.file)
        if source is None:
            yield Paragraph("The profile does not hold its text.", "quiet")
        elif source.stale:
            yield Paragraph("It was changed during the run: lines may not match.", "warning")
        yield Verbatim("\n".join(self._listing(lines)))
        yield Paragraph(_KEY, "quiet")
        beneath = [
            (f"Line {it.line}" * (not index), part.text)
            for it in lines.values()
            for index, part in enumerate(rows_beneath(self.profile, it, _MOST_BENEATH, run=0))
        ]
        yield from [Facts(beneath)] * bool(beneath)
        for rank, finding in enumerate(run.diagnosis.findings, 1):
            if any(it.file == self.file for it in finding.lines):
                yield finding_facts(run, finding, f"Finding {rank}")

    def data(self) -> dict[str, object]:
        run, lines = self.profile.runs[0], self.lines
        findings = (it for it in run.diagnosis.findings if self.file in {x.file for x in it.lines})
        return {
            "file": self.file,
            "lines": [asdict(lines[number]) for number in sorted(lines)],
            "findings": [finding_data(run, it) for it in findings],
        }

    def records(self) -> list[list[Cell]]:
        """In the columns of a loop's lines."""
        return [
            [None, it.function, None, "python", None, it.file, it.line, it.share_pct, it.text]
            for _, it in sorted(self.lines.items())
        ]

    def _listing(self, lines: dict[int, PythonLine]) -> Iterator[str]:
        source = self.profile.runs[0].trace.code.sources.get(self.file)
        texts = source.lines if source else {}
        numbers = sorted({*texts, *lines})
        if not self.is_whole:
            hot = [n for n, it in lines.items() if it.inclusive_pct >= _LEAST_SHOWN_PCT]
            near = {n + step for n in hot for step in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
            numbers = [n for n in numbers if n in near]
        yield f"{' '.join(_TITLES)}  Line"
        for previous, number in zip([None, *numbers], numbers, strict=False):
            if previous and number > previous + 1:
                yield f"{_figures(())} {'...':>5}"
            shares = _shares(lines[number]) if number in lines else ()
            yield f"{_figures(shares)} {number:5}  {texts.get(number, '').expandtabs()}".rstrip()


def _shares(line: PythonLine) -> tuple[float, ...]:
    calls_others = line.inclusive_pct - line.share_pct >= 0.05
    parts = line.share_pct, line.interpreter_pct, line.native_pct, line.kernel_pct
    return *parts, line.inclusive_pct * calls_others


def _figures(shares: Sequence[float]) -> str:
    cells = (f"{it:.1f}" if it >= 0.05 else "" for it in shares or [0] * len(_TITLES))
    return " ".join(cell.rjust(len(title)) for cell, title in zip(cells, _TITLES, strict=True))
