"""`record` as a rank of a parallel job, and around one."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from profile_codelet.drivers.record.destination import choose_destination
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.storage.profile_file import load_profile
from profile_codelet.reports.view import View
from tests.support.cli import COMMAND, run_cli
from tests.support.sampled import BOTH_SAMPLERS, program
from tests.support.tools import require


def solver():
    return program("unequal_ranks", compiler="mpicc")


def test_each_rank_writes_its_own_file_and_the_merge_shows_the_imbalance(tmp_path):
    record = [*COMMAND, "record", "-o", "r{rank}.profile", "--", solver()]
    done = subprocess.run(
        [require("mpirun"), "-n", "2", *record], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert not list(Path(os.environ["XDG_CACHE_HOME"]).rglob("last.profile"))
    run_cli("report", "--merge", "r0.profile", "r1.profile", "-o", "all.json", cwd=tmp_path)
    rows = json.loads((tmp_path / "all.json").read_text())["rows"]
    (solve,) = (row["runs"][0] for row in rows if row["name"] == "solve")
    assert sorted(solve["thread_s"].values()) == approx([0.25, 0.5], abs=0.04)


@BOTH_SAMPLERS
def test_recording_the_launcher_tells_the_ranks_apart(sampler, tmp_path):
    options = ["--sampler", sampler, "-o", tmp_path / "r.profile"]
    run_cli("record", *options, "--", require("mpirun"), "-n", 2, solver(), unprivileged=True)
    profile = load_profile(tmp_path / "r.profile")
    (solve,) = (row.runs[0] for row in profile.rows if row.name == "solve")
    ranks = {thread.key: thread.rank for thread in profile.runs[0].threads}
    by_rank = {ranks[key]: time_s for key, time_s in solve.thread_s.items()}
    assert by_rank == approx({0: 0.25, 1: 0.5}, abs=0.04)


@pytest.mark.parametrize(
    "env",
    [
        {"OMPI_COMM_WORLD_RANK": "12", "SLURM_PROCID": "1"},
        {"PMI_RANK": "12", "SLURM_PROCID": "1"},
        {"PMIX_RANK": "12"},
        {"SLURM_PROCID": "12"},
    ],
)
def test_every_launcher_names_the_rank(env, tmp_path):
    destination = choose_destination([tmp_path / "r{rank}.json"], View(), env)
    assert (destination.rank, destination.paths) == (12, (tmp_path / "r12.json",))


def test_a_batch_script_is_no_rank(tmp_path):
    env = {"SLURM_PROCID": "0", "SLURM_NTASKS": "64"}
    assert choose_destination([tmp_path / "r.json"], View(), env).rank is None


@pytest.mark.parametrize("names", [[], ["shared.json"], ["r{rank}.json", "shared.md"]])
def test_ranks_that_would_overwrite_or_lose_their_results_are_refused(names, tmp_path):
    with pytest.raises(UserError, match="files of its own"):
        choose_destination(
            [tmp_path / n for n in names], View(), {"PMI_RANK": "0", "PMI_SIZE": "2"}
        )
