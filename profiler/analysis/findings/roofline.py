"""Places a codelet, whose work is known, under the ceilings that the probe measured."""

from profile_codelet.profiler.analysis.bounds.supply import MOST_STREAMS, level_holding, supplies
from profile_codelet.profiler.model.ceilings import Ceilings
from profile_codelet.profiler.model.diagnosis import Roofline
from profile_codelet.profiler.model.profile import CodeletRun

# Two of a quota's usual periods. A shorter repetition may run between the pauses that it imposes.
_QUOTA_BINDS_FROM_S = 0.2


def place_on_roofline(
    codelet: CodeletRun, ceilings: Ceilings, usable_cores: int, cpu_quota: float | None = None
) -> Roofline | None:
    """Where fewer threads were measured than ran, the ceilings are multiples: upper bounds."""
    flops = codelet.executed_flops or codelet.flops
    if not flops or not codelet.data_bytes or not codelet.median_s:
        return None
    cores: float = min(codelet.threads, usable_cores)
    if cpu_quota and codelet.median_s >= _QUOTA_BINDS_FROM_S:
        cores = min(cores, cpu_quota)
    # The threads' own caches add up, and the last is shared.
    levels = supplies(ceilings, cores)
    level = level_holding(levels, codelet.data_bytes / max(1.0, cores), is_threads_own=True)
    return Roofline(
        flops_per_byte=flops / codelet.data_bytes,
        gflops=flops / codelet.median_s / 1e9,
        peak_gflops=cores * max(peak.gflops for peak in ceilings.peaks),
        level=ceilings.levels[level].name,
        bandwidth_gb_s=cores / levels[level].ns_per_byte(stores=False, streams=MOST_STREAMS),
    )
