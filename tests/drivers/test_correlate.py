import json

import pytest

from tests.support.cli import run_cli
from tests.support.tools import shared_data

TABLE = """\
build,name,kernel,hardware,model
v1,axpy,load,100,150
v1,axpy,store,200,150
v1,dot,all,10.5,21
v2,axpy,all,300,303
v2,dot,all,10.5,10
"""


def correlate(tmp_path, text, *options, encoding="utf-8"):
    (tmp_path / "in.csv").write_text(text, encoding=encoding)
    return run_cli("correlate", "in.csv", *options, cwd=tmp_path)


def test_the_reference_report_is_reproduced():
    reference = shared_data("correlation-report.txt").read_text().split("\n")[:21]
    done = run_cli("correlate", shared_data("correlation-input.csv"))
    assert "\n".join(reference).partition(" ")[2] in done.stdout


def test_report_and_exports(tmp_path):
    done = correlate(tmp_path, TABLE, "-o", "out.json", "-o", "out.csv", "-o", "out.md")
    heading = (
        "v1 (2 apps (1 < 1% Err, 0 under, 1 over, 1 < 10% Err)) "
        "[Correl=1.0000 Err=50.00% Agg_Err=3.38% RPD=33.33%,NMSE=0.05]"
    )
    assert heading in done.stdout.splitlines()
    assert "axpy :: 2 :: 37.50%" in done.stdout.splitlines()
    assert heading in (tmp_path / "out.md").read_text()
    builds = json.loads((tmp_path / "out.json").read_text())["builds"]
    assert [build["name"] for build in builds] == ["v1", "v2"]
    assert builds[1]["err_pct"] == pytest.approx((1 + 100 * 0.5 / 10.5) / 2)
    assert heading in run_cli("correlate", tmp_path / "out.csv").stdout


def test_a_german_spreadsheet_reads_the_same(tmp_path):
    header, rows = TABLE.replace(",", ";").replace(".", ",").split("\n", 1)
    saved = f"Messung;;;;\n;;;;\n{header.upper()}\n\n{rows};;;;\n".replace("\n", "\r\n")
    done = correlate(tmp_path, saved, encoding="utf-16")
    assert done.returncode == 0
    assert done.stdout == correlate(tmp_path, TABLE).stdout


def test_names_in_another_letter_case(tmp_path):
    joined = correlate(tmp_path, TABLE.replace("v1,axpy,store", "V1,AXPY,store")).stdout
    assert "axpy :: 2 :: 37.50%" in joined
    assert "Line 3: 'AXPY' was read as 'axpy'." in joined
    apart = correlate(tmp_path, "name,hardware,model\ngemm_n,1,1\ngemm_N,2,2\n").stdout
    assert "(2 apps" in apart
    assert "'gemm_N' was kept apart from 'gemm_n'" in apart


def test_a_zero_that_the_model_misses_is_flagged(tmp_path):
    done = correlate(tmp_path, "name,hardware,model\nidle,0,4\nb,2,3\n", "-o", "out.json")
    assert "idle :: 1 :: inf%" in done.stdout
    assert "not for idle" in json.loads((tmp_path / "out.json").read_text())["warnings"][0]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,2,#DIV/0!", "line 3, column 3 (model): '#DIV/0!' is not a number"),
        ("b,-2,1", "line 3, column 2 (hardware): -2 is negative"),
        (",2,1", "line 3, column 1 (name): the cell is empty"),
    ],
)
def test_a_bad_cell_is_named(tmp_path, row, message):
    done = correlate(tmp_path, f"name,hardware,model\na,1,1\n{row}\n")
    assert done.returncode == 2
    assert message in done.stderr
