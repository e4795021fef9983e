"""The user's Python lines at the top of the page. What ran beneath each leads to its row."""

from profile_codelet.profiler.model.profile import Profile
from profile_codelet.profiler.model.python import PythonLine
from profile_codelet.reports.html.page import escape
from profile_codelet.reports.sections.python import TITLE, leading_lines, line_place, rows_beneath
from profile_codelet.reports.view import View

_MOST_LINES, _MOST_BENEATH = 500, 3
_FIGURES = ("Share", "Interpreter", "Native", "Kernel")


def python_html(profile: Profile, view: View) -> str:
    lines = [it for run in profile.runs[-1:] for it in leading_lines(run, view)][:_MOST_LINES]
    if not lines:
        return ""
    title = f"{TITLE} of {profile.runs[-1].name}" if len(profile.runs) > 1 else TITLE
    figures = "".join(f'<th scope="col" class="number">{name} %</th>' for name in _FIGURES)
    head = f'<th scope="col">Line</th>{figures}<th scope="col">Source, and what ran beneath</th>'
    return (
        f'<section id="python"><h2>{escape(title)}</h2><div class="wide" tabindex="0"><table>'
        f"<thead><tr>{head}</tr></thead>{''.join(_line_html(profile, it) for it in lines)}"
        "</table></div></section>"
    )


def _line_html(profile: Profile, line: PythonLine) -> str:
    parts = (line.interpreter_pct, line.native_pct, line.kernel_pct)
    links = "".join(
        f'<button type="button" class="link" data-row="{it.row.id}">{escape(it.text)}</button>'
        for it in rows_beneath(profile, line, _MOST_BENEATH)
    )
    return (
        f'<tr><th scope="row" title="{escape(line.file)}">{escape(line_place(line))} '
        f'<span class="quiet">{escape(line.function)}</span></th>'
        f'<td class="bar" style="--share: {line.share_pct:.1f}%">{line.share_pct:.1f}</td>'
        + "".join(f'<td class="number">{it:.1f}</td>' for it in parts)
        + f"<td><code>{escape((line.text or '').strip())}</code>{links}</td></tr>"
    )
