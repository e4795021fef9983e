"""Who is a rank. The variables are those that Slurm 22.05, Open MPI 4.1 and MPICH 4.0 set."""

import os
import pty
import signal
import subprocess
from contextlib import contextmanager

import pytest

from profile_codelet.profiler.sampling.batch import Samples
from profile_codelet.profiler.sampling.events import Exec, Fork
from profile_codelet.profiler.sampling.process.ranks import (
    Rank,
    find_rank,
    initial_environment,
    rank_of_process,
)
from profile_codelet.profiler.sampling.process.tree import ProcessTree
from tests.support.batches import Sample
from tests.support.sampled import child_named, running, wait_until
from tests.support.tools import require

ALONE = Rank(0, alone=True)
BATCH = "SLURM_PROCID=0 SLURM_NTASKS=64 SLURM_GTIDS=0"
PTY = "SLURM_PTY_PORT=42789"
PMIX = "PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.4.0"
PMI2 = "PMI_RANK=0 PMI_SIZE=4 PMI_JOBID=26.0"


def step(rank, tasks):
    """Two tasks to a node."""
    on_node = ",".join(map(str, range(tasks)[rank // 2 * 2 :][:2]))
    return f"SLURM_PROCID={rank} SLURM_STEP_NUM_TASKS={tasks} SLURM_GTIDS={on_node}"


def open_mpi(rank, size):
    ompi = f"OMPI_COMM_WORLD_RANK={rank} OMPI_COMM_WORLD_SIZE={size}"
    return f"{ompi} OMPI_COMM_WORLD_LOCAL_SIZE={min(size, 3)} PMIX_RANK={rank} PMIX_NAMESPACE=1441"


def mpich(rank, size):
    return f"PMI_RANK={rank} PMI_SIZE={size} MPI_LOCALNRANKS={min(size, 3)}"


def variables(text):
    return dict(word.split("=") for word in text.split())


CASES = {
    "no launcher": ("PMI_RANK=x", None),
    "srun -n 1": (step(0, 1), ALONE),
    "srun -n 1 --mpi=pmix": (f"{step(0, 1)} {PMIX}", ALONE),
    "the same, without a namespace": (f"{step(0, 1)} PMIX_RANK=0", ALONE),
    "srun -n 4": (step(0, 4), Rank(0, False, 2)),
    "srun -n 4 --mpi=pmix": (f"{step(0, 4)} {PMIX}", Rank(0, False, 2)),
    "srun -n 4 --pty": (f"{step(0, 4)} {PTY}", ALONE),
    "srun -n 4 --pty, another task": (f"{step(3, 4)} {PTY}", Rank(3, False, 2)),
    "srun -n 4 --pty --mpi=pmix": (f"{step(0, 4)} {PTY} {PMIX}", ALONE),
    "srun -n 4 --pty --mpi=pmi2": (f"{step(0, 4)} {PTY} {PMI2}", ALONE),
    "a step within one under PMIx": (f"{step(1, 2)} {PTY} {PMIX}", Rank(1, False, 2)),
    "a step within one under PMI-2": (f"{step(1, 2)} {PTY} {PMI2}", Rank(1, False, 2)),
    "salloc": (f"{step(0, 1)} {PTY} SLURM_NTASKS=4 SLURM_STEP_ID=4294967290", ALONE),
    "sbatch": (BATCH, ALONE),
    "Open MPI, one rank": (f"{BATCH} {open_mpi(0, 1)}", ALONE),
    "MPICH, one rank": (f"{step(1, 2)} {mpich(0, 1)}", ALONE),
    "Open MPI in a batch script": (f"{BATCH} {open_mpi(0, 8)}", Rank(0, False, 3)),
    "Open MPI in a shell": (f"{step(0, 4)} {PTY} {open_mpi(0, 8)}", Rank(0, False, 3)),
    "MPICH, whose proxy is a step": (f"{step(0, 1)} {mpich(0, 8)}", Rank(0, False, 3)),
    "MPICH in a shell": (f"{step(0, 4)} {PTY} {PMI2} {mpich(0, 4)}", Rank(0, False, 3)),
    "another PMIx launcher": (f"{step(0, 1)} PMIX_RANK=0 PMIX_NAMESPACE=a", Rank(0, False, None)),
}


@pytest.mark.parametrize("case", CASES)
def test_the_innermost_launcher_decides(case):
    text, expected = CASES[case]
    assert find_rank(variables(text)) == expected


@contextmanager
def task_with_a_terminal():
    terminal, far_end = pty.openpty()
    command = [require("setsid"), "--ctty", "sh", "-c", "echo ready; read go"]
    with subprocess.Popen(command, stdin=far_end, stdout=subprocess.PIPE) as task:
        try:
            assert task.stdout.readline() == b"ready\n"
            yield task.pid
        finally:
            task.kill()
            os.close(terminal)
            os.close(far_end)


def test_only_what_is_started_from_the_task_with_the_terminal_is_interactive():
    env = variables(f"{step(0, 4)} {PTY}")
    with task_with_a_terminal() as task:
        assert find_rank({**env, "SLURM_TASK_PID": str(task)}) == ALONE
        assert find_rank({**env, "SLURM_TASK_PID": str(task)}, task) == Rank(0, False, 2)
    with running("sh", "-c", "echo ready; read go", start_new_session=True) as nested:
        assert find_rank({**env, "SLURM_TASK_PID": str(nested.pid)}) == Rank(0, False, 2)


@pytest.mark.parametrize(("title", "rank"), [("[18.batch]", None), ("[18.0]", 0)])
def test_a_batch_script_is_no_rank_of_the_step_that_submitted_it(title, rank):
    script = 'sh -c "SLURM_TASK_PID=\\$\\$ exec sleep 60" & echo ready; wait'
    options = {"env": os.environ | variables(step(0, 4)), "executable": require("sh")}
    with running(f"slurmstepd: {title}", "-c", script, **options) as daemon:
        task = wait_until(lambda: child_named(daemon.pid, "sleep"))
        try:
            env = wait_until(lambda: initial_environment(task))
            assert rank_of_process(task, env) == rank
        finally:
            os.kill(task, signal.SIGKILL)


@pytest.mark.parametrize("next_seen", ["a sample", "a new thread"])
def test_a_rank_is_found_though_its_environment_was_empty_when_the_exec_was_seen(next_seen):
    # Like a process in the middle of an exec, but it stays so until it is told to go on.
    script = "echo ready; read go; PMI_RANK=3 PMI_SIZE=4 exec $0 -c 'echo set; read go'"
    shell, processes = require("sh"), ProcessTree(is_live=True)
    with running(shell, "-c", script, shell, env={}) as task:
        pid = task.pid
        processes.apply(Exec(1, pid, "sh"))
        assert processes.threads.latest[pid].rank is None
        print(file=task.stdin, flush=True)
        assert task.stdout.readline() == "set\n"
        if next_seen == "a sample":
            processes.thread_column(Samples.from_rows([Sample(2, pid, pid, 0x1000, 1.0)]))
        else:
            processes.apply(Fork(2, pid, pid + 1, pid, pid))
    assert {thread.rank for thread in processes.threads.all} == {3}
