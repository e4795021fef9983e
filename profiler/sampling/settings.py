"""What the caller asks of a sampler."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

DEFAULT_FREQUENCY_HZ = 997
"""A prime, so as not to beat with periodic work."""

STACK_BYTES = 60 << 10
"""How much of a stack is copied with each sample, at most: perf allows little more."""


class JitCode(Protocol):
    @property
    def eh_frame(self) -> tuple[int, bytes] | None:
        """The unwind table's runtime address, and its bytes as relocated for that address."""


JitLookup = Callable[[int, int], JitCode | None]
"""Takes a pid and a runtime address."""


@dataclass(frozen=True)
class Settings:
    """`sampler` is auto, perf or fallback. The window opens after `delay_s` and lasts `seconds`.

    `jit_objects` lets stacks be followed through code that has no file.
    """

    frequency_hz: float = DEFAULT_FREQUENCY_HZ
    sampler: str = "auto"
    calls: bool = False
    delay_s: float = 0.0
    seconds: float | None = None
    jit_objects: JitLookup | None = None
