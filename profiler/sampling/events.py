"""What happens to a program between its samples.

Times are nanoseconds of one monotonic clock. An event may be repeated: applying it twice is
harmless, except for `Lost`.
"""

from typing import NamedTuple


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
    is_older: bool = False  # It was found in /proc: when it came and what it replaced is not known.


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


class Multiplexed(NamedTuple):
    """So far, the event of one of `Method.amounts` had a counter for this share of the time."""

    time_ns: int
    amount: str
    counted_share: float


class ThreadClock(NamedTuple):
    """What the system has accounted to a thread since it began."""

    time_ns: int
    tid: int
    cpu_ns: int
    system_ns: int
    ready_ns: int | None = None  # Its waits for a core, where the kernel tells.
    is_awake: bool = False  # It is running now, or is ready to.


class ProgramClock(NamedTuple):
    """What the system has accounted to all the program's processes, living or not.

    Unless `is_complete`, a process ended after its last reading and this is a lower bound.
    """

    time_ns: int
    cpu_ns: int
    system_ns: int
    is_complete: bool = True


Event = Map | Fork | Name | Exec | Exit | Lost | Throttle | Multiplexed | ThreadClock | ProgramClock
