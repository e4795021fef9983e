"""`tune --from` finds the choices and the measurements of a table, in any order of its columns."""

import csv
import random

import pytest

from profile_codelet.profiler.model.tuning import Objective
from profile_codelet.profiler.tuning.saved import load_exploration
from tests.support.cli import run_cli
from tests.support.tools import shared_data

MIXED = """\
group,id,tile,opt,m,damping,max_depth,drift_max_m,fps,quality
0,a,8,-O2,0.15,0.5,3,0.0119,10,0.91
1,b,16,-O2,1.28,0.5,4,0.0165,20,0.87
1,c,16,-O3,0.37,0.9,5,0.0072,30,
2,d,32,-O3,1.43,0.9,6,0.0152,25,0.66
"""


def shuffled(text, folder, orders=40):
    """Yields the file as it is, reversed, and in seeded orders."""
    rows = list(csv.reader(text.splitlines()))
    columns, seeded = list(range(len(rows[0]))), random.Random(12)
    others = (seeded.sample(columns, len(columns)) for _ in range(orders))
    for order in (columns, columns[::-1], *others):
        with open(path := folder / "shuffled.csv", "w", newline="") as file:
            csv.writer(file).writerows([row[column] for column in order] for row in rows)
        yield path


def the_one_answer(text, folder, objectives=()):
    first, *others = (load_exploration(path, objectives, []) for path in shuffled(text, folder))
    for other in others:
        assert (other, other.metric_names) == (first, first.metric_names)
    return first


def unclear(result):
    return next((note.split(". ")[0] for note in result.notes if "Unclear" in note), None)


@pytest.mark.parametrize("objectives", [[], [Objective("fps", maximize=True)]])
def test_any_order_gives_one_answer_and_names_what_is_unclear(tmp_path, objectives):
    result = the_one_answer(MIXED, tmp_path, objectives)
    assert result.metric_names == ["drift_max_m", "fps", "quality"]
    assert unclear(result) == (
        "Unclear role: damping (taken as a choice), m (taken as a choice), "
        "quality (taken as a measurement)"
    )


def test_the_reference_measurements_in_any_order(tmp_path):
    result = the_one_answer(shared_data("ck-measurements.csv").read_text(), tmp_path)
    assert result.metric_names == ["ate_max_m", "fps_center", "fps_halfrange"]


def test_the_only_fractions_are_the_measurement_whatever_their_name(tmp_path):
    assert the_one_answer("n,t\n1,0.5\n2,0.7\n", tmp_path).metric_names == ["t"]


def test_a_measurement_with_units_in_its_cells_does_not_silently_become_a_choice(tmp_path):
    result = the_one_answer("n,size,time,fps\n1,4K,3 ms,9\n2,8K,5 ms,7\n", tmp_path)
    assert unclear(result) == "Unclear role: time (taken as a choice)"


def test_an_export_keeps_roles_that_its_names_and_values_belie(tmp_path):
    run_cli(
        *("tune", "--param", "time_step=0.5,0.25", "--param", "memory=007,8", "--param", "f=,-x"),
        *("--metric", "hits", "--minimize", "hits", "--repeat", "1", "-o", "out.csv"),
        *("--", "echo", "hits=3", "{time_step}", "{memory}", "{f}"),
        cwd=tmp_path,
    )
    result = the_one_answer((tmp_path / "out.csv").read_text(), tmp_path)
    assert result.metric_names == ["seconds", "cpu_seconds", "peak_memory_bytes", "hits"]
    assert unclear(result) is None


def test_where_only_its_place_tells_a_columns_role_that_is_said(tmp_path):
    text = "pareto,memory,n,status,hits,fps\nTrue,4,1,ok,7,30\nFalse,8,2,ok,9,20\n"
    results = [load_exploration(path, [], []) for path in shuffled(text, tmp_path)]
    assert results[0].metric_names == ["fps", "hits"]
    assert "hits (taken as a measurement), memory (taken as a choice)" in unclear(results[0])
    assert {tuple(each.metric_names) for each in results if not unclear(each)} == {
        ("fps", "memory")
    }


def test_the_notes_options_settle_it(tmp_path):
    (path := tmp_path / "points.csv").write_text(MIXED)
    guessed = run_cli("tune", "--from", path).stdout
    options = guessed.partition("this reading is ")[2].partition(".\n")[0].split()
    settled = run_cli("tune", "--from", path, *options).stdout
    assert settled.rstrip() == guessed.partition("Unclear")[0].rstrip()
    assert load_exploration(path, [], [], ["m", "tile"]).metric_names == ["m", "tile"]


def test_a_column_cannot_have_both_roles(tmp_path):
    (path := tmp_path / "points.csv").write_text(MIXED)
    done = run_cli("tune", "--from", path, "--choice", "m", "--metric", "M")
    assert done.returncode == 2
    assert "m is named both as a choice and as a measurement" in done.stderr
