"""Which CPUs threads run on."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator

from profile_codelet.profiler.system.cpu import core_of


def usable_cores() -> list[list[int]]:
    """The CPUs that the calling thread may use, core by core."""
    cores: dict[int, list[int]] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        cores.setdefault(core_of(cpu), []).append(cpu)
    return list(cores.values())


def cpus_across_cores() -> list[int]:
    """The usable CPUs, one of each core before any core's second."""
    turns = itertools.zip_longest(*usable_cores())
    return [cpu for turn in turns for cpu in turn if cpu is not None]


def share_out_cpus(threads: int) -> list[list[int]]:
    """A share of the usable CPUs for each thread: whole cores, if there are enough.

    Empty when there are fewer CPUs than threads.
    """
    units = usable_cores()
    if len(units) < threads:
        units = [[cpu] for cpu in cpus_across_cores()]
    if len(units) < threads:
        return []
    return [[cpu for unit in units[first::threads] for cpu in unit] for first in range(threads)]


def try_to_pin(tid: int, cpus: Iterable[int]) -> None:
    """The thread may have ended, and a sandbox may forbid this, which only adds noise."""
    with contextlib.suppress(OSError):
        os.sched_setaffinity(tid, cpus)


@contextlib.contextmanager
def confined_to(cpus: Iterable[int]) -> Iterator[None]:
    """Keeps the calling thread on these CPUs, where that is allowed."""
    before = os.sched_getaffinity(0)
    try_to_pin(0, cpus)
    try:
        yield
    finally:
        try_to_pin(0, before)
