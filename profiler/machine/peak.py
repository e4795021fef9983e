"""The peak rate of multiply-adds on one core."""

import time

from profile_codelet.profiler.machine.clock import measure_clock_ghz
from profile_codelet.profiler.machine.native import _timed
from profile_codelet.profiler.model.machine import Peak

_WIDTHS_BITS = (32, 128, 256, 512)
_BURST_INSTRUCTIONS = 1_500_000


def vector_widths() -> tuple[int, ...]:
    """The widths in bits whose peak can be measured here, from scalar up."""
    return tuple(bits for bits in _WIDTHS_BITS if _timed.has_width(bits))


def run_multiply_adds(bursts: int) -> None:
    """Fixed work at the widest vectors that touches no memory, with the GIL released."""
    _timed.multiply_add_ns(vector_widths()[-1], bursts * _BURST_INSTRUCTIONS)


def measure_peak(vector_bits: int | None = None, seconds: float = 0.05) -> Peak:
    """The best of many quarter-millisecond bursts on the calling thread; by default the widest.

    The clock is read between the bursts, while wide vectors still hold it down on CPUs where they
    do. The GIL is released, so several threads can measure at once.
    """
    bits = vector_bits or vector_widths()[-1]
    deadline = time.monotonic() + seconds
    instruction_ns, clock_ghz = float("inf"), 0.0
    while True:
        instruction_ns = min(instruction_ns, _timed.multiply_add_ns(bits, _BURST_INSTRUCTIONS))
        clock_ghz = max(clock_ghz, measure_clock_ghz(bursts=1))
        if time.monotonic() >= deadline:
            gflops = 2 * (bits // 32) / instruction_ns
            return Peak(bits, gflops, gflops / clock_ghz)
