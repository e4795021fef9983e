"""Refuses a run that this machine has no room for, before anything is started."""

from profile_codelet.codelets.protocol import Plan
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.system.affinity import cpus_across_cores
from profile_codelet.profiler.system.memory import memory_limit
from profile_codelet.reports.text import format_bytes


def check_memory(plan: Plan) -> None:
    limit = memory_limit()
    if plan.memory_bytes and limit and plan.memory_bytes > limit.size_bytes:
        raise UserError(
            f"this shape needs about {format_bytes(plan.memory_bytes)} of memory with its check, "
            f"and {limit.name} is {format_bytes(limit.size_bytes)}; choose a smaller batch, "
            "image or number of channels"
        )


def choose_cpus(threads: int) -> tuple[int, ...]:
    """One for each thread, on separate cores first."""
    cpus = cpus_across_cores()
    if threads > len(cpus):
        raise UserError(
            f"cannot pin {threads} threads to the {len(cpus)} CPUs that this process may use; "
            "ask for fewer, or leave out --pin"
        )
    return tuple(cpus[:threads])
