"""The work of a recorded program, from the terminal to a comparison."""

import json
import re

import pytest
from pytest import approx

from tests.support.cli import run_cli
from tests.support.programs import build

FLOPS_PER_SWEEP = 2 << 20


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """For each number of sweeps, the saved profile and what `record` printed."""
    folder, program = tmp_path_factory.mktemp("sweeps"), build("report/sweeps.c", "-O1", "-g")
    paths = {sweeps: folder / f"{sweeps}.profile" for sweeps in (400, 1600)}
    return {
        sweeps: (path, run_cli("record", "-o", path, "--", program, sweeps, check=True).stderr)
        for sweeps, path in paths.items()
    }


def test_record_prints_the_work_and_annotate_the_stride(recorded):
    path, text = recorded[1600]
    assert re.search(r"sweeps.c:16 main .* 1\.0\dM ", text.split("Hot loops")[1])
    full = run_cli("report", path, "--full", check=True).stdout.split("Hot loops")[1]
    assert re.search(r"sweeps.c:16.*\s.* 1\.0\dM +1\.\d\dG ", full)
    assert "in order, with a stride of 8 bytes" in run_cli("annotate", path, check=True).stdout


def test_four_times_the_sweeps_are_more_work(recorded, tmp_path):
    files = [path for path, _ in recorded.values()]
    done = run_cli("report", *files, "-o", tmp_path / "out.json", check=True)
    assert re.search(r"sweeps.c:16-17: \+\d+% slower; more work", done.stdout)
    work = json.loads((tmp_path / "out.json").read_text())["runs"][1]["change"]["work"]
    counts = work["before"], work["after"]
    assert counts == approx((400 * FLOPS_PER_SWEEP, 1600 * FLOPS_PER_SWEEP), rel=0.1)
