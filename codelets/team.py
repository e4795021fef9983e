"""Runs the parts of a job at the same time, on threads that last from one job to the next."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from queue import SimpleQueue
from typing import Self

from profile_codelet.codelets.errors import CodeletError

Job = Callable[[int], None]


class Team:
    """`size` threads, of which the caller is the first. A job gets its thread's number.

    With `cpus`, thread i stays on `cpus[i % len(cpus)]` until the team is closed. Without, the
    CPUs are dealt out among the threads: in a virtual machine Linux takes an idle CPU for a busy
    one, wakes a thread on its waker's CPU, and leaves both there for seconds.
    """

    def __init__(self, size: int, cpus: Sequence[int] = ()) -> None:
        self._inboxes: list[SimpleQueue[Job | None]] = []
        self._outcomes: SimpleQueue[BaseException | None] = SimpleQueue()
        self._helpers: list[threading.Thread] = []
        self._caller_cpus = os.sched_getaffinity(0) if cpus else None
        allowed = sorted(os.sched_getaffinity(0))
        is_dealt = not cpus and 1 < size <= len(allowed)
        self._hands = [allowed[part::size] for part in range(size)] if is_dealt else []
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

    def run(self, job: Job) -> None:
        """Call `job(part)` once on every thread; when all have ended, raise the first failure."""
        if not self._inboxes:
            job(0)
            return
        with self._on_own_cpus(0):
            for inbox in self._inboxes:
                inbox.put(job)
            try:
                job(0)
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
        inbox: SimpleQueue[Job | None] = SimpleQueue()
        helper = threading.Thread(target=self._serve, args=(part, inbox), daemon=True)
        helper.start()
        self._inboxes.append(inbox)
        self._helpers.append(helper)

    def _serve(self, part: int, inbox: SimpleQueue[Job | None]) -> None:
        with self._on_own_cpus(part):
            while (job := inbox.get()) is not None:
                try:
                    job(part)
                except BaseException as failure:
                    self._outcomes.put(failure)
                else:
                    self._outcomes.put(None)

    @contextlib.contextmanager
    def _on_own_cpus(self, part: int) -> Iterator[None]:
        if not self._hands:
            yield
            return
        before = os.sched_getaffinity(0)
        # A sandbox may forbid this, which costs only speed.
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, self._hands[part])
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                os.sched_setaffinity(0, before)
