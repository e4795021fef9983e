"""What the harness, the benchmark and the tuner need of a codelet."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from profile_codelet.codelets.shapes import ConvShape

Kernel = Callable[..., None]
"""Compiled code, which takes arrays and sizes and releases the GIL."""


@dataclass(frozen=True)
class Request:
    """What the user asked for. What is None or left out takes the codelet's default."""

    impl: str | None = None
    isa: str = "auto"
    shape: ConvShape | None = None
    threads: int = 1
    params: Mapping[str, int | float | str] = field(default_factory=dict)


@dataclass(frozen=True)
class Parameter:
    """A tunable value, with the choices that are worth searching."""

    name: str
    meaning: str
    default: int | float | str
    choices: tuple[int | float | str, ...]


@dataclass(frozen=True)
class Plan:
    """A request with nothing left open, made without allocating or compiling anything.

    `facts` go into the heading. `tuned` says that stored parameters were used. `flops` counts
    one repetition as for direct convolution, `executed_flops` what the kernel really does.
    `data_bytes` is the size of inputs and outputs, `memory_bytes` the peak need with the check.
    With `own_threads` the kernel starts its threads itself, so its work is one part.
    """

    request: Request
    facts: Mapping[str, str]
    tuned: bool = False
    flops: float | None = None
    executed_flops: float | None = None
    data_bytes: int | None = None
    memory_bytes: int | None = None
    own_threads: bool = False

    @property
    def parts(self) -> int:
        return 1 if self.own_threads else self.request.threads


class Workload(Protocol):
    """A codelet with its data in place and its code compiled."""

    def run(self, part: int) -> None:
        """Do one of the `Plan.parts` parts of one repetition.

        Parts release the GIL, so each may run on its own thread. One may take over some of
        another's work: the repetition is done when all have returned.
        """

    def check(self) -> float | None:
        """After all parts ran: the largest error over the largest value, or None for no check.

        Raises CodeletError when the output is wrong.
        """


class Codelet(Protocol):
    """Every method raises CodeletError for a request that cannot be met."""

    @property
    def name(self) -> str: ...

    @property
    def summary(self) -> str: ...

    @property
    def impls(self) -> tuple[str, ...]: ...

    def parameters(self, request: Request) -> tuple[Parameter, ...]:
        """The parameters, with their untuned defaults for this request."""

    def plan(self, request: Request) -> Plan: ...

    def prepare(self, plan: Plan) -> Workload: ...
