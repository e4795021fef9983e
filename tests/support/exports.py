"""Picks rows out of a JSON export."""

import json

from tests.support.cli import run_cli
from tests.support.tools import FIXTURES


def report_json(folder, *args):
    """The JSON export of `report`, with the finished process under the key "process"."""
    export = folder / "report.json"
    export.unlink(missing_ok=True)
    done = run_cli("report", *args, "-o", export)
    assert export.exists(), done.stderr
    return {**json.loads(export.read_text()), "process": done}


def marked_line(source, mark):
    """The number of the fixture's line that ends in the comment `/* mark */`."""
    lines = (FIXTURES / source).read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.endswith(f"/* {mark} */")]
    return number


def marked_loop(export, source, mark):
    """The hottest loop at a marked line."""
    place = (str(FIXTURES / source), marked_line(source, mark))
    return next(
        row
        for row in export["rows"]
        if row["kind"] == "loop" and (row["file"], row["line"]) == place
    )


def hottest_loop(export):
    loops = (row for row in export["rows"] if row["kind"] == "loop")
    return max(loops, key=lambda row: row["runs"][0]["coverage_pct"])


def function_shares(export):
    shares = {}
    for row in export["rows"]:
        if row["kind"] == "function":
            shares[row["name"]] = shares.get(row["name"], 0) + row["runs"][0]["coverage_pct"]
    return shares
