"""What the tests of the promises share. They import only public names, so that code can move."""

import csv
import gzip
import json
import os
import shlex
from pathlib import Path

from pytest import approx

from tests.support.cli import run_cli
from tests.support.tools import FIXTURES

STORED = FIXTURES / "stored"
PROGRAMS = Path(__file__).parent / "programs"
FROZEN = Path(__file__).parent / "frozen"
SMALL = "--isa generic --shape 1,32,32,14,14,3,3 --pad 1"


def run(line, folder, status=0, **variables):
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    done = run_cli(*shlex.split(line), cwd=folder, env=environment)
    assert done.returncode == status, done.stderr
    return done


def exports(line, folder, **variables):
    """The JSON and the CSV of a command."""
    run(_with_options(line, "-o out.json -o out.csv"), folder, **variables)
    with (folder / "out.csv").open(encoding="utf-8", newline="") as file:
        rows = [{key: _cell(text) for key, text in row.items()} for row in csv.DictReader(file)]
    return {"json": json.loads((folder / "out.json").read_bytes()), "csv": rows}


def export(line, folder, **variables):
    run(_with_options(line, "-o out.json"), folder, **variables)
    return json.loads((folder / "out.json").read_bytes())


def _with_options(line, options):
    head, dashes, program = line.partition(" -- ")
    return f"{head} {options}{dashes}{program}"


def _cell(text):
    try:
        return float(text)
    except ValueError:
        return text or None


def frozen(name):
    data = (FROZEN / name).read_bytes()
    return json.loads(gzip.decompress(data) if name.endswith(".gz") else data)


def assert_keeps(now, then, free=(), place="the export"):
    """Fields may have been added since, and unknowns filled in. Those in `free` need only exist."""
    if isinstance(then, dict):
        assert isinstance(now, dict), place
        for key, value in then.items():
            assert key in now, f"{place} has lost {key}"
            if key not in free:
                assert_keeps(now[key], value, free, f"{place}.{key}")
    elif isinstance(then, list):
        assert isinstance(now, list), place
        assert len(now) == len(then), place
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_keeps(*pair, free, f"{place}[{index}]")
    elif isinstance(then, float):
        assert now == approx(then, rel=1e-9, abs=1e-9), place
    elif then is not None:
        assert now == then, place


def fields_of(value, path=""):
    """The dotted path of every field."""
    if isinstance(value, list):
        return {field for item in value for field in fields_of(item, path)}
    if isinstance(value, dict):
        paths = {f"{path}{key}": item for key, item in value.items()}
        return {*paths, *(field for at in paths for field in fields_of(paths[at], f"{at}."))}
    return set()
