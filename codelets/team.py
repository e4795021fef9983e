"""Runs the parts of some work at the same time, on threads that last from one call to the next."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from queue import SimpleQueue
from typing import Self

from profile_codelet.codelets.errors import CodeletError
from profile_codelet.profiler.system.affinity import confined_to, share_out_cpus

Work = Callable[[int], None]


class Team:
    """`size` threads, of which the caller is the first. The work gets its thread's number.

    With `cpus`, thread i stays on `cpus[i % len(cpus)]` until the team is closed. Without, the
    cores are shared out among the threads: in a virtual machine Linux takes an idle CPU for a busy
    one, wakes a thread on its waker's CPU, and leaves both there for seconds.
    """

    def __init__(self, size: int, cpus: Sequence[int] = ()) -> None:
        self._inboxes: list[SimpleQueue[Work | None]] = []
        self._outcomes: SimpleQueue[BaseException | None] = SimpleQueue()
        self._helpers: list[threading.Thread] = []
        self._caller_cpus = os.sched_getaffinity(0) if cpus else None
        self._shares = share_out_cpus(size) if size > 1 and not cpus else []
        try:
            for part in range(1, size):
                self._start_helper(part)
            if cpus:
                self.run(lambda part: os.sched_setaffinity(0, [cpus[part % len(cpus)]]))
        except (RuntimeError, OSError) as error:
            self.close()
            raise CodeletError(
                f"cannot start {size} threads ({error}); ask for fewer, on CPUs that you may use"
            ) from error

    def run(self, work: Work) -> None:
        """Call `work(part)` once on every thread; when all have ended, raise the first failure."""
        if not self._inboxes:
            work(0)
            return
        with self._on_own_cpus(0):
            for inbox in self._inboxes:
                inbox.put(work)
            try:
                work(0)
            finally:
                outcomes = [self._outcomes.get() for _ in self._inboxes]
        for failure in outcomes:
            if failure is not None:
                raise failure

    def close(self) -> None:
        for inbox in self._inboxes:
            inbox.put(None)
        for helper in self._helpers:
            helper.join()
        self._inboxes, self._helpers = [], []
        if self._caller_cpus:
            os.sched_setaffinity(0, self._caller_cpus)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start_helper(self, part: int) -> None:
        inbox: SimpleQueue[Work | None] = SimpleQueue()
        helper = threading.Thread(target=self._serve, args=(part, inbox), daemon=True)
        helper.start()
        self._inboxes.append(inbox)
        self._helpers.append(helper)

    def _serve(self, part: int, inbox: SimpleQueue[Work | None]) -> None:
        with self._on_own_cpus(part):
            while (work := inbox.get()) is not None:
                try:
                    work(part)
                except BaseException as failure:
                    self._outcomes.put(failure)
                else:
                    self._outcomes.put(None)

    def _on_own_cpus(self, part: int) -> AbstractContextManager[None]:
        return confined_to(self._shares[part]) if self._shares else nullcontext()
