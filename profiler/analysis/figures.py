"""The formulas of the table, for the rows of one run."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from profile_codelet.profiler.analysis.balance import Balance
from profile_codelet.profiler.analysis.calls import CallGraph
from profile_codelet.profiler.analysis.tally import Tally, hits_by_thread, tally_by_code, total
from profile_codelet.profiler.analysis.tree import Node, walk
from profile_codelet.profiler.analysis.work.estimate import Z_95
from profile_codelet.profiler.analysis.work.rows import RowWork
from profile_codelet.profiler.model.profile import USER_CATEGORIES, RowRun, ThreadTime, Trace
from profile_codelet.profiler.model.recording import EVENT_PREFIX, NO_THREAD, PAGE_FAULTS, Thread


class RunFigures:
    """One run's time over a forest of rows. `own` and `inclusive` have a tally for every node."""

    def __init__(self, trace: Trace, run: int, forest: Sequence[Node]) -> None:
        self.trace = trace
        self._run = run
        by_code = tally_by_code(trace)
        # A row has 0 of an amount that fell elsewhere. Of one not recorded, `.get` gives None.
        zero = Tally(amounts=defaultdict(float, dict.fromkeys(trace.recording.amounts, 0.0)))
        self.own: dict[Node, Tally] = {}
        self.inclusive: dict[Node, Tally] = {}
        for node in reversed(list(walk(forest))):
            keys = node.code.get(run, ())
            own = self.own[node] = total([zero, *(by_code[k] for k in keys if k in by_code)])
            self.inclusive[node] = total([own, *(self.inclusive[c] for c in node.children)])
        self.whole = total(self.inclusive[root] for root in forest)
        self.cpu_s = self.whole.cpu_s
        self._sampled_s = sum(sample.cpu_s for sample in trace.recording.samples if sample.hits)
        self._keys = _thread_keys(trace.recording.threads)
        self._work = RowWork(trace, run, self.own, self.inclusive)
        self._balance = Balance(trace)

    def threads(self) -> tuple[ThreadTime, ...]:
        hits = hits_by_thread(self.trace)
        return tuple(
            ThreadTime(key, it.name, it.pid, it.rank, self.whole.by_thread.get(i, 0.0), hits[i])
            for i, (key, it) in enumerate(
                zip(self._keys, self.trace.recording.threads, strict=True)
            )
        )

    def of(self, node: Node, root: Node, row: int, graph: CallGraph | None) -> RowRun | None:
        """None where the run lacks the node's code."""
        inclusive = self.inclusive[node]
        if self._run not in node.code and not inclusive.by_thread:
            return None
        covered = inclusive if node is root else self.own[node]
        seconds = {t: s for t, s in sorted(covered.by_thread.items()) if t != NO_THREAD and s > 0}
        threads_known = bool(seconds) or not covered.cpu_s
        coverage_pct = self._share_pct(covered.cpu_s)
        recording = self.trace.recording
        slices = range(len(recording.serial_s) if inclusive.by_slice else 0)
        return RowRun(
            code=tuple(node.code.get(self._run, ())),
            samples=covered.hits,
            coverage_pct=coverage_pct,
            inclusive_pct=self._share_pct(inclusive.cpu_s),
            interval_pct=self._interval_pct(covered),
            max_time_s=max(seconds.values(), default=0.0) if threads_known else None,
            wall_time_s=coverage_pct / 100 * recording.wall_s,
            threads=len(seconds),
            deviation_pct=self._deviation_pct(seconds) if threads_known else None,
            elapsed_pct=100 * inclusive.elapsed_s / recording.wall_s if recording.wall_s else 0.0,
            imbalance=self._balance.imbalance(node.function, inclusive, self.inclusive[root]),
            categories=self._categories(node) if node is root else None,
            thread_s={self._keys[thread]: s for thread, s in seconds.items()},
            timeline_s=tuple(inclusive.by_slice.get(index, 0.0) for index in slices),
            with_calls_pct=graph.with_calls_pct(row) if graph else None,
            callees=graph.calls("callees", row) if graph else (),
            callers=graph.calls("callers", row) if graph else (),
            calling_loops=graph.calls("calling_loops", row) if graph else (),
            work=self._work.of(node, root),
            page_faults=inclusive.amounts.get(PAGE_FAULTS),
            events=_events(inclusive),
        )

    def is_users_loop(self, node: Node) -> bool:
        categories = self._categories(node) if node.loop else None
        return bool(USER_CATEGORIES.intersection(categories or ()))

    def _share_pct(self, seconds: float) -> float:
        return 100 * seconds / self.cpu_s if self.cpu_s else 0.0

    def _deviation_pct(self, seconds: dict[int, float]) -> float:
        shares = [100 * s / self.whole.by_thread[thread] for thread, s in seconds.items()]
        if len(shares) < 2:
            return 0.0
        mean = sum(shares) / len(shares)
        return math.sqrt(sum((share - mean) ** 2 for share in shares) / len(shares))

    def _interval_pct(self, covered: Tally) -> tuple[float, float] | None:
        """None for time that was accounted, since that has no sampling error to speak of."""
        if not self.whole.hits or not self._sampled_s or (covered.cpu_s and not covered.hits):
            return None
        low, high = wilson_interval(min(1.0, covered.cpu_s / self._sampled_s), self.whole.hits)
        sampled_pct = self._share_pct(self._sampled_s)
        return low * sampled_pct, high * sampled_pct

    def _categories(self, node: Node) -> dict[str, float] | None:
        keys = node.code.get(self._run)
        return {self.trace.code.functions[keys[0].function].category: 100.0} if keys else None


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    """The 95% score interval of a proportion, which stays sound near 0 and 1."""
    spread = Z_95**2 / count
    centre = (share + spread / 2) / (1 + spread)
    half = math.sqrt(share * (1 - share) * spread + spread**2 / 4) / (1 + spread)
    return max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half))


def _events(tally: Tally) -> dict[str, float] | None:
    names = (name for name in tally.amounts if name.startswith(EVENT_PREFIX))
    return {name.removeprefix(EVENT_PREFIX): tally.amounts[name] for name in names} or None


def _thread_keys(threads: Sequence[Thread]) -> list[str]:
    """Ids repeat between hosts, and on one host once the kernel has gone through them all."""
    several_ranks = len({thread.rank for thread in threads}) > 1
    seen: Counter[str] = Counter()
    keys = []
    for thread in threads:
        ranked = several_ranks and thread.rank is not None
        key = f"{thread.rank}:{thread.tid}" if ranked else str(thread.tid)
        seen[key] += 1
        keys.append(key if seen[key] == 1 else f"{key}#{seen[key]}")
    return keys
