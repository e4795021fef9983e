"""Whether this machine has room for a run."""

from profile_codelet.codelets.protocol import Plan
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.system.affinity import cpus_across_cores
from profile_codelet.profiler.system.cpu import cpu_quota, describe_cpu
from profile_codelet.profiler.system.memory import memory_limit
from profile_codelet.reports.text import counted, format_bytes


def check_memory(plan: Plan) -> None:
    limit = memory_limit()
    if plan.memory_bytes and limit and plan.memory_bytes > limit.size_bytes:
        raise UserError(
            f"this shape needs about {format_bytes(plan.memory_bytes)} of memory with its check, "
            f"and {limit.name} is {format_bytes(limit.size_bytes)}; choose a smaller batch, "
            "image or number of channels"
        )


def crowding_notes(threads: int) -> tuple[str, ...]:
    cpus, quota = describe_cpu().cores, cpu_quota()
    if quota and quota < min(threads, cpus):
        return (f"A CPU quota of {quota:g} is too little for {counted(threads, 'thread')}.",)
    crowded = f"{threads} threads share {cpus} CPUs, so they wait for one another's turn."
    return (crowded,) if threads > cpus else ()


def choose_cpus(threads: int) -> tuple[int, ...]:
    """One for each thread, on separate cores first."""
    cpus = cpus_across_cores()
    if threads > len(cpus):
        raise UserError(
            f"cannot pin {threads} threads to the {len(cpus)} CPUs that this process may use; "
            "ask for fewer, or leave out --pin"
        )
    return tuple(cpus[:threads])
