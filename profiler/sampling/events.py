"""The stream that every sampler feeds into the folder, in order of time.

Times are nanoseconds of one monotonic clock. An event may be repeated: folding it twice is
harmless, except for `Hit` and `Lost`.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class StackCopy(NamedTuple):
    """The top of a thread's stack, from `sp` upward, and the registers that unwinding needs.

    `registers` is indexed by DWARF register number.
    """

    sp: int
    registers: Sequence[int]
    memory: bytes | memoryview


class Hit(NamedTuple):
    """A thread was found at `address`, and this stands for `weight_ns` of its CPU time.

    As parsed from a counter that is no clock, the weight is in the counter's own unit until
    `CycleClock` converts it. `source` is the id of the perf event that fired.
    """

    time_ns: int
    pid: int
    tid: int
    address: int
    weight_ns: float
    source: int = 0
    stack: StackCopy | None = None


class Map(NamedTuple):
    """Executable memory appeared, replacing whatever lay there. `path` is as the kernel has it."""

    time_ns: int
    pid: int
    start: int
    end: int
    offset: int
    path: str
    device: int = 0
    inode: int = 0
    build_id: str | None = None


class Fork(NamedTuple):
    """A new thread, in a new process unless `pid` is `parent_pid`."""

    time_ns: int
    pid: int
    tid: int
    parent_pid: int
    parent_tid: int


class Name(NamedTuple):
    """A thread has this name from now on. Also introduces threads that were already running."""

    time_ns: int
    pid: int
    tid: int
    name: str
    age_ns: int = 0


class Exec(NamedTuple):
    time_ns: int
    pid: int
    name: str


class Exit(NamedTuple):
    time_ns: int
    pid: int
    tid: int


class Lost(NamedTuple):
    time_ns: int
    records: int


class Throttle(NamedTuple):
    time_ns: int


class ThreadClock(NamedTuple):
    """What the system has accounted to a thread since it began."""

    time_ns: int
    tid: int
    cpu_ns: int
    system_ns: int


class ProgramClock(NamedTuple):
    """What the system has accounted to all the program's processes, living or not.

    Unless `is_complete`, a process ended after its last reading and this is a lower bound.
    """

    time_ns: int
    cpu_ns: int
    system_ns: int
    is_complete: bool = True


Event = Hit | Map | Fork | Name | Exec | Exit | Lost | Throttle | ThreadClock | ProgramClock


class Method(NamedTuple):
    """How a stream was made. `estimated_weights`: only the hits' proportions can be trusted."""

    sampler: str
    event: str
    frequency_hz: float
    stacks: bool = False
    estimated_weights: bool = False
    warnings: tuple[str, ...] = ()


class Sampler(Protocol):
    """A source of events, running from its construction until `stop`."""

    method: Method
    drain_interval_s: float
    """The longest pause between two calls of `drain` that loses nothing."""

    def drain(self) -> list[Event]:
        """The events since the last call, in any order."""

    def stop(self) -> list[Event]:
        """Let go of the program and return the last events. May be called twice."""


class SamplerDeniedError(Exception):
    """The machine refuses this sampler. The message names the cause, `remedy` the way out."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.remedy = remedy
