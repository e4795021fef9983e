"""The events whose samples stand for time.

Two timers that drift past each other leave gaps of every length between a thread's samples, from
none to twice the mean. The short ones time loops that end within a period.
"""

from profile_codelet.profiler.sampling.sources.perf import attributes as abi
from profile_codelet.profiler.sampling.sources.perf.attributes import Attributes, Field, Option

FIELDS = Field.IP | Field.TID | Field.TIME | Field.ID | Field.PERIOD
OPTIONS = abi.USER_MODE_ONLY | Option.SAMPLE_ID_ALL | Option.USE_CLOCKID
_REPORTS = Option.MMAP | Option.MMAP2 | Option.COMM | Option.COMM_EXEC | Option.TASK
# One plus the inverse of 13 + the golden ratio. No fraction comes close, so the gaps never repeat.
_PERIOD_RATIO = 1 + 1 / (13.5 + 5**0.5 / 2)


def timer_events(frequency_hz: float, count: int, on_cycles: bool) -> list[Attributes]:
    """Their frequencies add up to `frequency_hz`. Only the first reports mappings and tasks."""
    shares = [_PERIOD_RATIO**-number for number in range(count)]
    return [
        _timer(frequency_hz * share / sum(shares), on_cycles, is_first=not number)
        for number, share in enumerate(shares)
    ]


def _timer(frequency_hz: float, on_cycles: bool, is_first: bool) -> Attributes:
    options = OPTIONS | _REPORTS if is_first else OPTIONS
    if on_cycles:
        rate, options = max(1, round(frequency_hz)), options | Option.FREQUENCY
        return Attributes(abi.TYPE_HARDWARE, abi.HARDWARE_CYCLES, rate, FIELDS, options)
    period_ns = round(1e9 / frequency_hz)
    return Attributes(abi.TYPE_SOFTWARE, abi.SOFTWARE_CPU_CLOCK, period_ns, FIELDS, options)
