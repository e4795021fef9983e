"""What the session needs of a live source of samples."""

from typing import Protocol

from profile_codelet.profiler.sampling.batch import Batch
from profile_codelet.profiler.sampling.settings import Method


class Sampler(Protocol):
    """It runs from its construction until `stop`."""

    method: Method

    @property
    def drain_interval_s(self) -> float:
        """The longest pause between two calls of `drain` that loses nothing."""

    @property
    def wake_descriptor(self) -> int | None:
        """It is readable when `drain` should be called sooner."""

    def drain(self) -> Batch:
        """All since the last call, in any order."""

    def stop(self) -> Batch:
        """Lets go of the program and returns the rest. May be called twice."""


class SamplerDeniedError(Exception):
    """The machine refuses this sampler. The message names the cause, `remedy` the way out."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.remedy = remedy

    def __reduce__(self) -> tuple[type["SamplerDeniedError"], tuple[str, str]]:
        return type(self), (str(self), self.remedy)
