"""What the benchmark needs of another library, and the data on which it checks one."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from profile_codelet.codelets import reference
from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.layouts import Array
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.requests import random_operands
from profile_codelet.codelets.shapes import ConvShape
from profile_codelet.drivers.bench.errors import PeerError
from profile_codelet.drivers.harness.timing import Contender

# GNU OpenMP's idle threads spin for 300,000 pauses before they sleep.
OPENMP_LINGER_S = 0.012


@dataclass(frozen=True)
class Problem:
    """One pass ("fp", "bp" or "wu") over one shape, with random operands in NCHW and KCRS."""

    shape: ConvShape
    pass_name: str

    @cached_property
    def operands(self) -> tuple[Array, Array]:
        """(x, w) for fp, (dy, w) for bp, (x, dy) for wu."""
        return random_operands(Pass(self.pass_name), self.shape)

    @cached_property
    def expected(self) -> reference.Doubles:
        return Pass(self.pass_name).expected(*self.operands, self.shape)

    def check(self, peer_name: str, result: Array) -> None:
        """A peer that was set up for some other sum would make its ratio meaningless."""
        try:
            reference.check_output(peer_name, result, self.expected)
        except CodeletError as error:
            raise PeerError(str(error)) from None


@dataclass(frozen=True)
class PreparedPeer:
    """A peer, set up and checked. `kernel` is the code that it chose, where it tells."""

    contender: Contender
    kernel: str | None = None


class Peer(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str: ...

    @property
    def passes(self) -> tuple[str, ...]: ...

    def prepare(self, owner: ExitStack, problem: Problem, threads: int = 1) -> PreparedPeer:
        """Valid until `owner` closes. Raises PeerError if it cannot run or its output is wrong."""
