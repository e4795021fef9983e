"""Chooses the CPUs that a codelet's threads are pinned to."""

import os
from collections import Counter
from pathlib import Path

from profile_codelet.profiler.model.errors import UserError


def choose_cpus(threads: int) -> tuple[int, ...]:
    """Among those allowed, one on each core before any core gets a second."""
    allowed = sorted(os.sched_getaffinity(0))
    if threads > len(allowed):
        raise UserError(
            f"cannot pin {threads} threads to the {len(allowed)} CPUs that this process may use; "
            "ask for fewer, or leave out --pin"
        )
    taken: Counter[str] = Counter()
    turn = {}
    for cpu in allowed:
        core = _core_of(cpu)
        turn[cpu] = taken[core]
        taken[core] += 1
    return tuple(sorted(allowed, key=turn.__getitem__)[:threads])


def _core_of(cpu: int) -> str:
    try:
        return Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
    except OSError:
        return str(cpu)
