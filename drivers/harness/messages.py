"""What the harness and its worker say to each other, in this order."""

from dataclasses import dataclass

from profile_codelet.codelets.protocol import Request


@dataclass(frozen=True)
class Job:
    """Thread i is pinned to `cpus[i]`, where there are any."""

    codelet: str
    request: Request
    seconds: float
    cpus: tuple[int, ...] = ()


@dataclass(frozen=True)
class Ready:
    """The output is checked and the caches are warm. The worker waits for `GO`."""

    tids: tuple[int, ...]
    relative_error: float | None


GO = "go"


@dataclass(frozen=True)
class Timed:
    """The worker waits for `GO` again, so that summing up is not sampled."""


@dataclass(frozen=True)
class Summary:
    repetitions: int
    quartiles_s: tuple[float, float, float]
    cycles: int | None
    instructions: int | None


@dataclass(frozen=True)
class Refusal:
    """Takes the place of any message of the worker's."""

    message: str
