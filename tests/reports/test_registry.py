"""A new figure needs one entry in the registry, and no change to any format."""

import csv
import io
import json
import re
from dataclasses import dataclass, replace

import pytest

from profile_codelet.drivers.api.result import Result
from profile_codelet.drivers.formats import PROFILE_FORMATS
from profile_codelet.profiler.analysis.compare.changes import compare
from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.profiler.model.profile import RowRun
from profile_codelet.reports.columns import registry
from profile_codelet.reports.columns.figure import RowFigure
from profile_codelet.reports.terminal.console import open_console
from profile_codelet.reports.terminal.profile import print_profile
from profile_codelet.reports.view import View
from tests.support.traces import nest_trace

VALUE, SHOWN = 731.254, "731.25"
ROW = 2  # Loop 1, the only row that has the figure.


@dataclass(frozen=True)
class Stalls:
    rate: float


@dataclass(frozen=True)
class RowRunWithStalls(RowRun):
    stalls: object = None


# The entry, the field, what JSON makes of it, and the names of the column for people and programs.
SHAPES = {
    "number": (RowFigure("stalls", "Stalls"), VALUE, VALUE, "Stalls", "stalls"),
    "field of an object": (
        RowFigure("stalls.rate", "Stalls"),
        Stalls(VALUE),
        {"rate": VALUE},
        "Stalls",
        "stalls.rate",
    ),
    "mapping": (
        RowFigure("stalls", "Stalls", keyed=True),
        {"load": VALUE},
        {"load": VALUE},
        "Stalls load",
        "stalls.load",
    ),
}


def with_stalls(profile, stalls):
    def extended(row):
        value = stalls if row.id == ROW else None
        return replace(
            row, runs=tuple(RowRunWithStalls(**vars(it), stalls=value) for it in row.runs)
        )

    return replace(profile, rows=tuple(map(extended, profile.rows)))


def export(profile, extension):
    return PROFILE_FORMATS[extension](profile, View()).decode()


def terminal(profile, width=200):
    stream = io.StringIO()
    print_profile(open_console(stream, width), profile, View())
    return stream.getvalue()


def page_table(profile):
    return json.loads(re.search(r'id="table-data">(.*?)</script>', export(profile, ".html"))[1])


@pytest.fixture
def register(monkeypatch):
    released = registry.ROW_FIGURES
    return lambda figure: monkeypatch.setattr(registry, "ROW_FIGURES", (*released, figure))


@pytest.mark.parametrize("runs", [1, 2])
@pytest.mark.parametrize("shape", SHAPES)
def test_one_entry_appears_in_all_six_formats(register, shape, runs):
    figure, field, in_json, title, name = SHAPES[shape]
    plain = single_profile(nest_trace()) if runs == 1 else compare([nest_trace()] * runs)
    profile = with_stalls(plain, field)
    assert "731" not in terminal(profile) + export(profile, ".csv")
    register(figure)

    lines = terminal(profile).splitlines()
    header = next(line for line in lines if line.startswith("Name"))
    (line,) = (line for line in lines if SHOWN in line)
    assert "Loop 1" in line
    assert line.count(SHOWN) == runs
    assert line.rindex(SHOWN) + len(SHOWN) == header.rindex(title) + len(title)

    tree, more = export(profile, ".md").split("### More figures")
    assert SHOWN not in tree
    assert f"| {title} run_{runs - 1} |\n" in more
    assert "Loop 1 - k.c:12-14" + f" | {SHOWN}" * runs + " |\n" in more

    table = page_table(profile)
    titles = [column_title for column_title, _, _ in table["columns"]]
    column = titles.index(title if runs == 1 else f"{title} run_1")
    expected = [VALUE if row.id == ROW else None for row in profile.rows]
    assert [cells[column] for *_, cells in table["rows"]] == expected

    name = name if runs == 1 else f"{name}_run_1"
    cells = [row[name] for row in csv.DictReader(io.StringIO(export(profile, ".csv")))]
    assert [float(cell) if cell else None for cell in cells] == expected

    rows = json.loads(export(profile, ".json"))["rows"]
    assert [row["runs"][-1]["stalls"] for row in rows] == [it and in_json for it in expected]

    assert Result(profile).to_dataframe()[name].dropna().to_dict() == {ROW: VALUE}


def test_a_figure_that_no_row_has_is_null_in_the_exports_and_not_shown(register):
    profile = with_stalls(single_profile(nest_trace()), None)
    shown = terminal(profile), export(profile, ".md"), export(profile, ".html")
    register(RowFigure("stalls", "Stalls"))
    assert (terminal(profile), export(profile, ".md"), export(profile, ".html")) == shown
    assert json.loads(export(profile, ".json"))["rows"][ROW]["runs"][0]["stalls"] is None
    assert export(profile, ".csv").splitlines()[0].endswith(",stalls")


def test_a_narrow_terminal_drops_a_new_figure_first(register):
    profile = with_stalls(single_profile(nest_trace()), VALUE)
    narrow = terminal(profile, 80)
    register(RowFigure("stalls", "Stalls"))
    assert terminal(profile, 80) == narrow
