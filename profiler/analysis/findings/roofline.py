"""Places a codelet, whose work is known, under the ceilings that the probe measured."""

from profile_codelet.profiler.model.diagnosis import Roofline
from profile_codelet.profiler.model.machine import Machine
from profile_codelet.profiler.model.profile import CodeletRun

# Two of a quota's usual periods. A shorter repetition may run between the pauses that it imposes.
_QUOTA_BINDS_FROM_S = 0.2


def place_on_roofline(
    codelet: CodeletRun, machine: Machine, cpu_quota: float | None = None
) -> Roofline | None:
    """The probe measures one core, so for several the ceilings are multiples: upper bounds."""
    flops = codelet.executed_flops or codelet.flops
    if not flops or not codelet.data_bytes or not codelet.median_s or not machine.peaks:
        return None
    cores: float = min(codelet.threads, machine.cpu.cores)
    if cpu_quota and codelet.median_s >= _QUOTA_BINDS_FROM_S:
        cores = min(cores, cpu_quota)
    level = machine.level_holding(codelet.data_bytes)
    return Roofline(
        flops_per_byte=flops / codelet.data_bytes,
        gflops=flops / codelet.median_s / 1e9,
        peak_gflops=cores * max(peak.gflops for peak in machine.peaks),
        level=level.name,
        bandwidth_gb_s=cores * level.read_bytes_per_cycle * machine.clock_ghz,
    )
