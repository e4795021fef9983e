"""Which rank of a parallel job a process is, by the variables that launchers set."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from profile_codelet.profiler.system import procfs

# An MPI launcher's own come first: inside a Slurm job, SLURM_PROCID numbers its daemons.
RANK_VARIABLES = {
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_SIZE",
    "PMI_RANK": "PMI_SIZE",
    "PMIX_RANK": "PMIX_SIZE",
    "SLURM_PROCID": "SLURM_STEP_NUM_TASKS",
}


class Rank(NamedTuple):
    """`alone`: it is the only one, like a Slurm batch script, which has a rank too."""

    number: int
    alone: bool


def find_rank(env: Mapping[str, str]) -> Rank | None:
    for rank_variable, size_variable in RANK_VARIABLES.items():
        if env.get(rank_variable, "").isdecimal():
            number = int(env[rank_variable])
            size = env.get(size_variable, "1" if rank_variable == "SLURM_PROCID" else "")
            return Rank(number, alone=number == 0 and size == "1")
    return None


def rank_of_process(pid: int) -> int | None:
    rank = find_rank(initial_environment(pid))
    return None if rank is None or rank.alone else rank.number


def initial_environment(pid: int) -> dict[str, str]:
    """As it was at exec."""
    entries = os.fsdecode(procfs.read(f"/proc/{pid}/environ")).split("\0")
    return dict(entry.split("=", 1) for entry in entries if "=" in entry[1:])
