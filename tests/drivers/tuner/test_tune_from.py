import csv
import json
from dataclasses import replace

import pytest

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.tuning import Objective
from profile_codelet.profiler.tuning.saved import load_exploration
from tests.support.cli import run_cli
from tests.support.tools import shared_data

TABLE = """\
group,tile,opt,error,fps
0,8,-O2,0.5,10
1,16,-O2,0.25,20
1,16,-O3,0.75,30
1,32,-O3,0.75,25
1,64,-O3,n/a,99
2,16,-O2,0.25,20
"""
OBJECTIVES = [Objective("error"), Objective("fps", maximize=True)]


def load(tmp_path, text, objectives=OBJECTIVES, choices=(), name="points.csv"):
    (tmp_path / name).write_text(text)
    return load_exploration(tmp_path / name, objectives, choices)


def front(exploration):
    return [dict(point.choices) for point in exploration.points if point.pareto]


def test_the_front_of_the_reference_measurements_is_their_group_2(tmp_path):
    path = shared_data("ck-measurements.csv")
    lines = path.read_text().splitlines(keepends=True)
    expected = {row["point_uid"] for row in csv.DictReader(lines) if row["group"] == "2"}
    explored = "".join(line for line in lines if not line.startswith("2,"))
    objectives = [Objective("ate_max_m"), Objective("fps_center", maximize=True)]
    result = load(tmp_path, explored, objectives)
    assert {point.uid for point in result.points if point.pareto} == expected
    assert result.metric_names == ["ate_max_m", "fps_center", "fps_halfrange"]


def test_the_reference_point_file_is_shown_and_written_back(tmp_path):
    path = shared_data("ck-points.json")
    done = run_cli("tune", "--from", path, "-o", tmp_path / "a.ck.json", "-o", tmp_path / "a.json")
    for title in ("Default (1 point)", "Explored (37 points)", "Pareto front (9 points)"):
        assert title in done.stdout
    points = json.loads((tmp_path / "a.json").read_text())["points"]
    assert (len(points), points[0]["choices"]["run_cmd_key_v"]) == (38, 128)
    original, written = (json.loads(each.read_text()) for each in (path, tmp_path / "a.ck.json"))
    assert (written["0"], written["1"]) == (original["0"], original["1"])
    assert [p["features"] for p in written["2"]] == [p["features"] for p in original["2"]]


def test_a_table_has_its_own_front_until_objectives_are_named(tmp_path):
    assert front(load(tmp_path, TABLE, [])) == [{"tile": 16, "opt": "-O2"}]
    result = load(tmp_path, TABLE)
    assert front(result) == [{"tile": 16, "opt": "-O2"}, {"tile": 16, "opt": "-O3"}]
    assert [point.default for point in result.points] == [True, False, False, False, False]
    assert result.notes == ["Left off the front for lack of a value: 1 point."]


def test_a_spreadsheets_spelling_reads_the_same(tmp_path):
    saved = "Sweep;;\n\n" + TABLE.replace(",", ";").replace(".", ",")
    assert load(tmp_path, saved).points == load(tmp_path, TABLE).points


def test_thousands_separators_are_no_fractions(tmp_path):
    result = load(tmp_path, 'tile,cost\n8,0.5\n"2,048","1,200.5"\n', [])
    assert [dict(point.choices) for point in result.points] == [{"tile": 8}, {"tile": 2048}]


def test_columns_can_be_named_as_choices(tmp_path):
    text = "time_step,n,misses\n0.5,1,7\n0.1,2,9\n"
    result = load(tmp_path, text, [], ["time_step", "n"])
    assert (result.choice_names, result.metric_names) == (["time_step", "n"], ["misses"])


@pytest.mark.parametrize("name", ["out.json", "out.csv", "out.ck.json"])
def test_every_export_reads_back(tmp_path, name):
    run_cli(
        *("tune", "--param", "rate=3,2.5,none", "--param", r"opt=-O2,a\,b", "--metric", "cost"),
        *("--minimize", "cost", "--minimize", "seconds", "-o", "first.json", "-o", name),
        *("--", "echo", "cost={rate}", "{opt}"),
        cwd=tmp_path,
    )
    first, again = (load_exploration(tmp_path / each, [], []) for each in ("first.json", name))
    assert [point.status for point in first.points] == ["ok"] * 4 + ["no_metric"] * 2
    assert [replace(point, samples={}, ck_entry=None) for point in again.points] == [
        replace(point, samples={}) for point in first.points
    ]


def test_our_table_keeps_its_roles_when_a_spreadsheet_rearranges_it(tmp_path):
    text = "COST\tStatus\tgroup\ttime\tPareto\tnote\n7\tOK\t1\t0.5\tTRUE\t\n"
    (point,) = load(tmp_path, text, []).points
    assert (point.choices, point.metrics) == ({"group": 1, "time": 0.5}, {"COST": 7})


def test_other_objectives_void_a_searchs_conclusions(tmp_path):
    points = [
        {"choices": {"n": n}, "metrics": {"seconds": n, "size": None}, "status": "OK"}
        for n in (1, 2)
    ]
    saved = {"points": points, "objectives": [{"metric": "seconds"}], "best": {"n": 1}}
    result = load(tmp_path, json.dumps(saved), [Objective("seconds", maximize=True)])
    assert (front(result), result.best) == ([{"n": 2}], None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tile,error,fps\n1,0.5,fast\n", r"line 2, column 3 \(fps\): 'fast' is not a number"),
        ("time,error,fps\n1,1,1\n2,2,2\n#REF!,3,3\n", r"line 4, column 1 \(time\)"),
        ("pareto,n,status,error,fps,t\n1,1,ok,1,1,1\n0,2,ok,2,2,#REF!\n", r"line 3, column 6"),
        ("tile,error\n1,0.5\n", "no column 'fps'; its columns are 'tile', 'error'"),
        ("id,error,fps\na,1,2\na,1,3\n", "line 3, column 1 .*other values for a"),
        ("1,2\n3,4\n", "no row of column names"),
        ('{"0": [{"features": {"##choices#a": 1}}]}', "the file holds choices only"),
        ('{"1": [{"features": 5}]}', 'group "1", point 1: Expected `object`'),
        ('{"1": []}', "holds no points"),
        ('{"1": [],\n}', "line 2, column 1: not valid JSON|line 1, column 9: not valid JSON"),
        ('{"schema": 2, "points": []}', "has schema 2"),
        ('{"rows": []}', "neither"),
        ('{"a":' * 100_000, "cannot be read as JSON"),
    ],
    ids=lambda value: value[:25],
)
def test_bad_files(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, text)
