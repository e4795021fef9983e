"""The threads of a program, living and ended."""

from dataclasses import dataclass

from profile_codelet.profiler.model.recording import Thread


@dataclass(slots=True)
class ThreadState:
    index: int
    pid: int
    tid: int
    name: str
    started_ns: int
    ended_ns: int | None = None
    rank: int | None = None

    def ended_by(self, time_ns: int) -> bool:
        return self.ended_ns is not None and self.ended_ns <= time_ns

    def exported(self, start_ns: int, wall_ns: int) -> Thread:
        """With its times counted from the start of the recording."""
        ended_ns = wall_ns if self.ended_ns is None else min(self.ended_ns - start_ns, wall_ns)
        started_ns = min(self.started_ns - start_ns, ended_ns)
        return Thread(self.pid, self.tid, self.name, started_ns / 1e9, ended_ns / 1e9, self.rank)


class ThreadTable:
    """A thread id that is used again names a new thread."""

    def __init__(self) -> None:
        self.all: list[ThreadState] = []
        self.latest: dict[int, ThreadState] = {}
        self._living: dict[int, dict[int, ThreadState]] = {}

    def find_or_add(self, pid: int, tid: int, time_ns: int) -> ThreadState:
        known = self.latest.get(tid)
        return known if known and known.pid == pid else self.add(pid, tid, time_ns)

    def add(self, pid: int, tid: int, time_ns: int) -> ThreadState:
        thread = ThreadState(len(self.all), pid, tid, "", time_ns)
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
