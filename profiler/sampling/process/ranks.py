"""Which rank of a parallel job a process is, by the variables that launchers set.

Variables are inherited, so those of an enclosing step or launcher may be there as well.
"""

import os
from collections.abc import Mapping
from typing import NamedTuple

from profile_codelet.profiler.system import procfs

# An MPI launcher's own come first: inside a Slurm job, SLURM_PROCID numbers its daemons.
RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")
# The ranks in all, and on this node. PMIx tells them only to a client of its library.
_SIZE_VARIABLES = {
    "OMPI_COMM_WORLD_RANK": ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    "PMI_RANK": ("PMI_SIZE", "MPI_LOCALNRANKS"),
    "PMIX_RANK": ("PMIX_SIZE", ""),
}


class Rank(NamedTuple):
    """`alone`: no other runs the same command. A Slurm batch script has a rank too.

    `most_on_node` counts this one, and is None where the launcher doesn't say.
    """

    number: int
    alone: bool
    most_on_node: int | None = 1


def find_rank(env: Mapping[str, str], pid: int | None = None) -> Rank | None:
    """`env` is that of the process `pid`, by default this one."""
    for variable in RANK_VARIABLES:
        number = _number(env, variable)
        if number is None or _is_set_by_slurm(variable, env):
            continue
        if variable == "SLURM_PROCID":
            return _slurm_rank(number, env, pid or os.getpid())
        size, on_node = (_number(env, name) for name in _SIZE_VARIABLES[variable])
        return Rank(number, number == 0 and size == 1, on_node or size or None)
    return None


def rank_of_process(pid: int, env: Mapping[str, str]) -> int | None:
    rank = find_rank(env, pid)
    return None if rank is None or rank.alone else rank.number


def initial_environment(pid: int) -> dict[str, str]:
    """As it was at exec."""
    entries = os.fsdecode(procfs.read(f"{procfs.folder(pid)}/environ")).split("\0")
    return dict(entry.split("=", 1) for entry in entries if "=" in entry[1:])


def _is_set_by_slurm(variable: str, env: Mapping[str, str]) -> bool:
    """What `srun --mpi` sets says less than Slurm's own variables, and outlasts its step."""
    if _number(env, "SLURM_PROCID") is None:
        return False
    if variable == "PMIX_RANK" and "PMIX_NAMESPACE" in env:
        return env["PMIX_NAMESPACE"].startswith("slurm.")
    if variable == "PMIX_RANK":
        return env[variable] == env["SLURM_PROCID"]
    return variable == "PMI_RANK" and "PMI_JOBID" in env and "MPI_LOCALNRANKS" not in env


def _slurm_rank(number: int, env: Mapping[str, str], pid: int) -> Rank:
    size, task = _number(env, "SLURM_STEP_NUM_TASKS"), _number(env, "SLURM_TASK_PID")
    # The task itself runs what `srun` was given. Only its children can have been typed.
    is_typed = "SLURM_PTY_PORT" in env and task != pid and not _lacks_terminal(task)
    if number == 0 and (size in (None, 1) or is_typed or _is_batch_script(task)):
        return Rank(0, alone=True)
    on_node = env["SLURM_GTIDS"].count(",") + 1 if "SLURM_GTIDS" in env else size
    return Rank(number, alone=False, most_on_node=on_node or None)


def _lacks_terminal(task: int | None) -> bool:
    """A step that is started from an `srun --pty` shell inherits SLURM_PTY_PORT, but no more."""
    fields = procfs.read(f"{procfs.folder(task or 0)}/stat").rpartition(b") ")[2].split()
    return bool(fields) and fields[4] == b"0"


def _is_batch_script(task: int | None) -> bool:
    """One that was submitted from a step has that step's size. Its parent's title tells."""
    found = procfs.stat(task) if task else None
    title = procfs.read(f"{procfs.folder(found.parent_pid)}/cmdline") if found else b""
    return title.startswith(b"slurmstepd: [") and b".batch" in title


def _number(env: Mapping[str, str], name: str) -> int | None:
    return int(env[name]) if env.get(name, "").isdecimal() else None
