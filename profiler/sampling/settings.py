"""What the caller asks of a sampler."""

from dataclasses import dataclass

DEFAULT_FREQUENCY_HZ = 997
"""A prime, so as not to beat with periodic work."""


@dataclass(frozen=True)
class Settings:
    """`sampler` is auto, perf or fallback. The window opens after `delay_s` and lasts `seconds`."""

    frequency_hz: float = DEFAULT_FREQUENCY_HZ
    sampler: str = "auto"
    calls: bool = False
    delay_s: float = 0.0
    seconds: float | None = None
