"""What can be done with a result."""

import io
import json

import pandas
import pytest

from profile_codelet import UserError, load, profile


@pytest.fixture(scope="module")
def result():
    with profile(title="<b>Sums</b>") as run:
        sum(number * number for number in range(2_000_000))
    return run.result


def test_it_prints_as_the_tree(result, capsys):
    hottest = result.to_dict()["rows"][0]["name"]
    assert hottest in str(result)
    assert "\x1b" not in str(result)
    result.show()
    assert hottest in capsys.readouterr().out
    assert len(str(result.view(min_coverage=0))) > len(str(result.view(min_coverage=20)))


def test_the_data_frame_holds_the_json_rows(result):
    frame, rows = result.to_dataframe(), result.to_dict()["rows"]
    assert list(frame["name"]) == [row["name"] for row in rows]
    assert list(frame["coverage_pct"]) == [row["runs"][0]["coverage_pct"] for row in rows]
    assert [None if pandas.isna(x) else x for x in frame["parent"]] == [r["parent"] for r in rows]
    assert frame["parent"].dtype == "Int64"
    assert len(pandas.read_csv(io.StringIO(result.to_csv()))) == len(rows)


def test_every_format_is_saved(result, tmp_path):
    names = ["a.md", "a.json", "a.csv", "a.html", "a.profile"]
    result.save(*(tmp_path / name for name in names))
    assert (tmp_path / "a.md").read_text() == result.to_markdown()
    assert (tmp_path / "a.html").read_text() == result.to_html()
    assert json.loads((tmp_path / "a.json").read_text()) == result.to_dict()
    assert str(load(tmp_path / "a.profile")) == str(result)


def test_bad_paths_are_refused_and_nothing_is_written(result, tmp_path):
    with pytest.raises(UserError, match="names no format"):
        result.save(tmp_path / "good.md", tmp_path / "bad.docx")
    with pytest.raises(UserError, match="cannot read"):
        load(tmp_path / "absent.profile")
    assert list(tmp_path.iterdir()) == []


def test_the_users_text_stays_text_in_a_notebook(result):
    assert "&lt;b&gt;Sums" in result._repr_html_()
    assert "<b>" not in result._repr_html_()
