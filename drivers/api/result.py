"""A profile as Python programs and notebooks meet it."""

import io
import os
import sys
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.profile import Profile
from profile_codelet.profiler.model.python import (
    Compilation,
    PackageShare,
    PythonFigures,
    PythonLine,
)
from profile_codelet.reports.view import DEFAULT_MIN_COVERAGE_PCT, View

if TYPE_CHECKING:
    import pandas

NOTEBOOK_COLUMNS = 120
_HTML_FRAME = (
    '<pre style="white-space:pre;overflow-x:auto;line-height:1.2;'
    "font-family:Menlo,'DejaVu Sans Mono',Consolas,monospace\">{code}</pre>"
)


@dataclass(frozen=True)
class Finding:
    """A finding of the JSON export. Its place is None where it concerns the whole run."""

    kind: str
    title: str
    estimated_gain_pct: float
    file: str | None
    line: int | None
    function: str | None
    module: str | None
    loop: int | None
    inlined_from: str | None
    evidence: str
    advice: str
    check: str | None
    caveat: str | None
    loops: list[dict[str, Any]]
    lines: list[dict[str, Any]]


_TABLES: dict[str, type[Any]] = {
    "python_lines": PythonLine,
    "packages": PackageShare,
    "compilations": Compilation,
    "findings": Finding,
}


def load(path: str | os.PathLike[str] | None = None) -> "Result":
    """Read a saved `.profile`; without a path, the last run."""
    from profile_codelet.drivers.profiles import open_profile

    return Result(open_profile(None if path is None else Path(path)))


class Result:
    """Prints as the loop tree. `profile` is the whole model, for what the exports leave out."""

    def __init__(self, profile: Profile, view: View | None = None) -> None:
        self.profile = profile
        self._view = view or View()

    @property
    def warnings(self) -> list[str]:
        return [warning for run in self.profile.runs for warning in run.warnings]

    @property
    def python_lines(self) -> list[PythonLine]:
        """The lines of your own Python, the largest first. Of several runs, the last one's."""
        return self._python.own_lines

    @property
    def packages(self) -> list[PackageShare]:
        return list(self._python.packages)

    @property
    def compilations(self) -> list[Compilation]:
        """Numba's compile time for each function."""
        return list(self._python.compilations)

    @property
    def findings(self) -> list[Finding]:
        """All of them, the largest estimated gain first."""
        from profile_codelet.reports.sections.diagnosis import finding_data

        runs = self.profile.runs[-1:]
        data = (finding_data(run, it) for run in runs for it in run.diagnosis.findings)
        return [Finding(**cast(dict[str, Any], it)) for it in data]

    @property
    def _python(self) -> PythonFigures:
        return next((run.python for run in self.profile.runs[-1:] if run.python), PythonFigures())

    def view(
        self, min_coverage: float = DEFAULT_MIN_COVERAGE_PCT, per_thread: bool = False
    ) -> "Result":
        """The same result, shown as by `--full` without the rows under `min_coverage` percent."""
        return Result(self.profile, View(min_coverage, per_thread, lifts_budget=True))

    def show(self) -> None:
        """Print the tree, in colour on a terminal."""
        from profile_codelet.drivers.output import deliver_profile

        deliver_profile(self.profile, [], self._view, sys.stdout)

    def save(self, *paths: str | os.PathLike[str]) -> None:
        """As `-o` does: each extension picks a format, and files are replaced atomically."""
        from profile_codelet.drivers.output import check_profile_outputs, deliver_profile

        check_profile_outputs(paths)
        deliver_profile(self.profile, paths, self._view, None)

    def to_dataframe(self, table: str = "rows") -> "pandas.DataFrame":
        """The rows of the JSON export, flat, with whole numbers kept whole beside unknowns.

        `table` may also be "python_lines", "packages", "compilations" or "findings".
        """
        import pandas

        from profile_codelet.reports.csv.profile import flat_table

        if table == "rows":
            flat = flat_table(self.profile)
            names, rows = flat.names, list(flat.rows)
        elif table in _TABLES:
            names = [field.name for field in fields(_TABLES[table])]
            rows = [list(asdict(it).values()) for it in getattr(self, table)]
        else:
            raise UserError(f"table is {table!r}; it must be rows or one of {', '.join(_TABLES)}")
        frame = pandas.DataFrame(rows, columns=names)
        for index, name in enumerate(names):
            cells = [row[index] for row in rows]
            if {type(cell) for cell in cells} == {int, type(None)}:
                frame[name] = frame[name].astype("Int64")
        return frame

    def to_dict(self) -> dict[str, Any]:
        """The JSON export, as Python objects."""
        import json

        return dict(json.loads(self.to_json()))

    def to_json(self) -> str:
        return self._render(".json")

    def to_csv(self) -> str:
        return self._render(".csv")

    def to_markdown(self) -> str:
        return self._render(".md")

    def to_html(self) -> str:
        """The interactive report, a whole page."""
        return self._render(".html")

    def __repr__(self) -> str:
        from profile_codelet.reports.terminal.console import open_console
        from profile_codelet.reports.terminal.profile import print_profile

        text = io.StringIO()
        print_profile(open_console(text, _terminal_columns()), self.profile, self._view)
        return text.getvalue().rstrip("\n")

    def _repr_html_(self) -> str:
        """The tree in colour. Without scripts, so that it survives in a saved notebook."""
        from rich.console import Console

        from profile_codelet.reports.terminal.profile import print_profile

        console = Console(
            file=io.StringIO(),
            width=NOTEBOOK_COLUMNS,
            record=True,
            markup=False,
            emoji=False,
            highlight=False,
            force_jupyter=False,
        )
        print_profile(console, self.profile, self._view)
        return console.export_html(code_format=_HTML_FRAME, inline_styles=True)

    def _render(self, extension: str) -> str:
        from profile_codelet.drivers.formats import PROFILE_FORMATS

        return PROFILE_FORMATS[extension](self.profile, self._view).decode()


def _terminal_columns() -> int:
    import shutil

    return shutil.get_terminal_size((NOTEBOOK_COLUMNS, 0)).columns
