"""`record` as a rank of a parallel job, and around one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

from profile_codelet.drivers.record.destination import choose_destination
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.sampling.sources.perf import budget
from profile_codelet.profiler.storage.profile_file import load_profile
from profile_codelet.reports.view import View
from tests.support.cli import COMMAND, run_cli
from tests.support.mpi import BOTH_MPIS, MPICH, OPEN_MPI
from tests.support.sampled import program


def solver(mpi):
    return program("unequal_ranks", compiler=mpi.compiler())


@BOTH_MPIS
def test_each_rank_writes_its_own_file_and_the_merge_shows_the_imbalance(mpi, tmp_path):
    record = [*COMMAND, "record", "-o", "r{rank}.profile", "--", solver(mpi)]
    done = subprocess.run([*mpi.launcher(2), *record], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert not list(Path(os.environ["XDG_CACHE_HOME"]).rglob("last.profile"))
    run_cli("report", "--merge", "r0.profile", "r1.profile", "-o", "all.json", cwd=tmp_path)
    rows = json.loads((tmp_path / "all.json").read_text())["rows"]
    (solve,) = (row["runs"][0] for row in rows if row["name"] == "solve")
    assert sorted(solve["thread_s"].values()) == approx([0.25, 0.5], abs=0.04)
    assert any("MPI" in (row["runs"][0]["categories"] or ()) for row in rows)


@BOTH_MPIS
def test_a_job_of_one_rank_prints_the_tree(mpi):
    command = [*mpi.launcher(1), *COMMAND, "record", "--", "true"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Sampler" in done.stderr


@BOTH_MPIS
def test_ranks_know_how_many_share_their_node(mpi):
    code = f"import os, {budget.__name__} as b; os.write(1, b'%d' % b.find_node(0, []).recorders)"
    assert subprocess.check_output([*mpi.launcher(3), sys.executable, "-c", code]) == b"333"


@pytest.mark.parametrize(
    ("sampler", "mpi"),
    [
        pytest.param("perf", OPEN_MPI, marks=pytest.mark.perf_events, id="perf, Open MPI"),
        pytest.param("fallback", MPICH, id="fallback, MPICH"),
    ],
)
def test_recording_the_launcher_tells_the_ranks_apart(sampler, mpi, tmp_path):
    options = ["--sampler", sampler, "-o", tmp_path / "r.profile"]
    run_cli("record", *options, "--", *mpi.launcher(2), solver(mpi), unprivileged=True)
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


@pytest.mark.parametrize("options", [[], ["-o", "r{rank}.json"]])
@pytest.mark.parametrize(
    "variables",
    [
        {"SLURM_STEP_NUM_TASKS": "1", "PMIX_RANK": "0", "PMIX_NAMESPACE": "slurm.pmix.4.0"},
        {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "42789"},
    ],
    ids=["one task under PMIx", "interactive shell"],
)
def test_a_slurm_task_that_is_alone_prints_the_tree(variables, options, tmp_path):
    env = {**os.environ, "SLURM_PROCID": "0", **variables}
    done = run_cli("record", *options, "--", "true", env=env, cwd=tmp_path)
    assert (done.returncode, "Sampler" in done.stderr) == (0, True)
    assert list(Path(os.environ["XDG_CACHE_HOME"]).rglob("last.profile"))
    assert (tmp_path / "r0.json").exists() == bool(options)


@pytest.mark.parametrize("names", [[], ["shared.json"], ["r{rank}.json", "shared.md"]])
def test_ranks_that_would_overwrite_or_lose_their_results_are_refused(names, tmp_path):
    with pytest.raises(UserError, match="files of its own"):
        choose_destination(
            [tmp_path / n for n in names], View(), {"PMI_RANK": "0", "PMI_SIZE": "2"}
        )
