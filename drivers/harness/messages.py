"""What the harness and its worker say to each other, in this order."""

from dataclasses import dataclass
from typing import Literal

from profile_codelet.codelets.protocol import Request


@dataclass(frozen=True)
class SampledTask:
    """One timed run, whose start and end the harness is told of. It ends with `Timings`."""

    codelet: str
    request: Request
    seconds: float
    cpus: tuple[int, ...] = ()  # Thread i is pinned to cpus[i], where there are any.


@dataclass(frozen=True)
class TimedTask:
    """Timed runs of `seconds` each, which wait for nobody. The only answer is `Medians`."""

    codelet: str
    request: Request
    seconds: float
    runs: int
    check: bool  # Whether to check the output first.


Task = SampledTask | TimedTask


@dataclass(frozen=True)
class Ready:
    """The output is checked and the caches are warm. The worker waits for `GO`."""

    tids: tuple[int, ...]
    relative_error: float | None


GO = "go"


@dataclass(frozen=True)
class Stopped:
    """The worker waits for `GO` again, so that summing up is not sampled."""


@dataclass(frozen=True)
class Timings:
    repetitions: int
    quartiles_s: tuple[float, float, float]
    cycles: int | None
    instructions: int | None


@dataclass(frozen=True)
class Medians:
    medians_s: tuple[float, ...]  # Each run's median repetition.
    relative_error: float | None  # None if the output was not checked.


Stage = Literal["set-up", "check", "run"]


@dataclass(frozen=True)
class Refusal:
    """Takes the place of any message of the worker's."""

    stage: Stage
    message: str
