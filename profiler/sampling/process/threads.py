"""The threads of a program, living and ended."""

from dataclasses import dataclass, field

from profile_codelet.profiler.sampling.aggregate.accounting import Account


@dataclass(slots=True)
class ThreadState:
    """Times count from the start of the recording, and are negative before it."""

    index: int
    pid: int
    tid: int
    name: str
    started_ns: int
    ended_ns: int | None = None
    rank: int | None = None
    last_hit_ns: float = float("-inf")
    account: Account = field(default_factory=Account)


class ThreadTable:
    """A thread id that is used again names a new thread."""

    def __init__(self) -> None:
        self.all: list[ThreadState] = []
        self.latest: dict[int, ThreadState] = {}
        self._living: dict[int, dict[int, ThreadState]] = {}

    def find_or_add(self, pid: int, tid: int, time_ns: int) -> ThreadState:
        known = self.latest.get(tid)
        return known if known and known.pid == pid else self.add(pid, tid, "", time_ns)

    def add(self, pid: int, tid: int, name: str, time_ns: int) -> ThreadState:
        thread = ThreadState(len(self.all), pid, tid, name, time_ns)
        thread.account.read_at_ns = max(0, time_ns)
        self.all.append(thread)
        self.latest[tid] = thread
        self.revive(thread)
        return thread

    def revive(self, thread: ThreadState) -> None:
        thread.ended_ns = None
        self._living.setdefault(thread.pid, {})[thread.tid] = thread

    def end(self, pid: int, tid: int, time_ns: int) -> None:
        siblings = self._living.get(pid, {})
        if tid in siblings:
            siblings.pop(tid).ended_ns = time_ns
            if not siblings:
                del self._living[pid]

    def of_process(self, pid: int) -> list[ThreadState]:
        return list(self._living.get(pid, {}).values())

    def is_living(self, pid: int, tid: int | None = None) -> bool:
        return pid in self._living and (tid is None or tid in self._living[pid])

    def living(self) -> list[tuple[int, int]]:
        return [(pid, tid) for pid, threads in self._living.items() for tid in threads]
