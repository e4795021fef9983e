"""A row's work, from the counts that the recording keeps."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple

from profile_codelet.profiler.analysis.tally import Tally
from profile_codelet.profiler.analysis.tree import Node
from profile_codelet.profiler.analysis.work.estimate import WIDEST_ERROR, Estimate
from profile_codelet.profiler.model.profile import CodeKey, Trace
from profile_codelet.profiler.model.work import TOO_FEW_SAMPLES, LoopBody, Work, WorkCount

_MOST_UNCOUNTED = 0.1
_MOST_DOUBT = 0.4
_NOTED_FROM = 0.005

_Amount = Literal["flops", "bytes"]


class _Sum(NamedTuple):
    """Of one amount over a row and the loops inside it."""

    value: float = 0.0
    error: float = 0.0  # From the counts of iterations.
    doubt: float = 0.0  # From branches on data.
    uncounted_s: float = 0.0


class RowWork:
    def __init__(
        self, trace: Trace, run: int, own: Mapping[Node, Tally], inclusive: Mapping[Node, Tally]
    ) -> None:
        self._run, self._own, self._inclusive = run, own, inclusive
        self._is_measured = trace.recording.work is not None
        self._clock_ghz = trace.subject.clock_ghz
        self._counts: defaultdict[CodeKey, list[WorkCount]] = defaultdict(list)
        for count in trace.recording.work or ():
            place = trace.code.places[count.frame]
            self._counts[CodeKey(place.function, place.loop)].append(count)
        self._has_code = {n for n, it in enumerate(trace.code.functions) if it.function.ranges}
        self._sum = cache(self._sum_of)

    def of(self, node: Node, root: Node) -> Work | None:
        """None where work was not measured, for `[kernel]` and its like, and for what never ran."""
        counts, cpu_s = self._counts_of(node), self._inclusive[node].cpu_s
        functions = {key.function for key in node.code.get(self._run, ())}
        if not (self._is_measured and functions & self._has_code and (counts or cpu_s)):
            return None
        if not counts:
            of_function = self._counts_of(root)
            is_read = any(count.hits for count in of_function)
            return Work(
                unknown=TOO_FEW_SAMPLES if is_read else _reason(of_function) or TOO_FEW_SAMPLES
            )
        iterations = _iterations(counts, cpu_s) if node.loop else None
        if iterations and iterations.error > WIDEST_ERROR:
            iterations = None
        flops, moved = self._sum(node, "flops"), self._sum(node, "bytes")
        known_flops, known_bytes = _if_known(flops, cpu_s), _if_known(moved, cpu_s)
        trips, cycles = _trips(counts), None
        if iterations and iterations.value and cpu_s and self._clock_ghz:
            cycles = cpu_s * self._clock_ghz * 1e9 / iterations.value
        shown = [
            it for it, known in ((flops, known_flops), (moved, known_bytes)) if known is not None
        ]
        uncounted = max(it.uncounted_s for it in shown or [flops]) / cpu_s if cpu_s else 0.0
        lacks_own = node.loop and not (iterations and trips)
        return Work(
            trips=trips,
            iterations=iterations.value if iterations else None,
            error_pct=100 * iterations.error if iterations else None,
            cycles_per_iteration=cycles,
            flops=known_flops,
            bytes=known_bytes,
            gflops=known_flops / cpu_s / 1e9 if known_flops is not None and cpu_s else None,
            gb_per_s=known_bytes / cpu_s / 1e9 if known_bytes is not None and cpu_s else None,
            footprint_bytes=max(
                (it.footprint_bytes for it in counts if it.footprint_bytes is not None),
                default=None,
            ),
            unknown=_why_uncounted(counts, cpu_s)
            if lacks_own
            else self._why_partial(node, flops, moved),
            uncounted_pct=min(100.0, 100 * uncounted),
            flops_error_pct=100 * (flops.error + flops.doubt) / flops.value
            if known_flops
            else None,
            body=self._body(node),
        )

    def _counts_of(self, node: Node) -> list[WorkCount]:
        return [it for key in node.code.get(self._run, ()) for it in self._counts.get(key, ())]

    def _body(self, node: Node) -> LoopBody | None:
        """A row may stand for several copies of a loop, of which the hottest speaks for all."""
        copies = [self._counts.get(key, []) for key in node.code.get(self._run, ())]
        hottest = max(copies, key=lambda counts: sum(count.own_s for count in counts))
        return next((count.body for count in hottest if count.body), None)

    def _sum_of(self, node: Node, amount: _Amount) -> _Sum:
        counts = [it for it in self._counts_of(node) if getattr(it, amount) is not None]
        value = sum(getattr(it, amount) for it in counts)
        own = _Sum(
            value,
            value * _summed(counts).error,
            sum(getattr(it, f"{amount}_doubt") for it in counts),
            max(0.0, self._own[node].cpu_s - sum(it.own_s for it in counts)),
        )
        parts = [own, *(self._sum(child, amount) for child in node.children)]
        whole = _Sum(*map(sum, zip(*parts, strict=True)))
        # Inner loops share the error of this one's count, and beyond that err on their own.
        shared = _summed(self._counts_of(node)).error * whole.value
        return whole._replace(
            error=min(whole.error, max(shared, math.hypot(*(it.error for it in parts))))
        )

    def _why_partial(self, node: Node, flops: _Sum, moved: _Sum) -> str | None:
        cpu_s = self._inclusive[node].cpu_s
        uncounted_s = max(flops.uncounted_s, moved.uncounted_s)
        if uncounted_s > _MOST_UNCOUNTED * cpu_s:
            inner_s = sum(self._sum(child, "bytes").uncounted_s for child in node.children)
            if 2 * inner_s < uncounted_s and (reason := _reason(self._counts_of(node))):
                return reason
        elif any(it.doubt > _MOST_DOUBT * it.value for it in (flops, moved)):
            return "its work depends on branches on data"
        elif any(it.error > WIDEST_ERROR * it.value for it in (flops, moved)):
            return "its loops' counts are too uncertain"
        if uncounted_s > _NOTED_FROM * cpu_s > 0:
            return f"{uncounted_s / cpu_s:.0%} of its time is in code that could not be counted"
        return None


def _if_known(amount: _Sum, cpu_s: float) -> float | None:
    is_known = amount.uncounted_s <= _MOST_UNCOUNTED * cpu_s + 1e-9
    is_known &= amount.error <= WIDEST_ERROR * amount.value
    return amount.value if is_known and amount.doubt <= _MOST_DOUBT * amount.value else None


def _summed(counts: Sequence[WorkCount]) -> Estimate:
    value = sum(count.iterations or 0.0 for count in counts)
    if not value:
        return Estimate(0.0)
    variance = sum(count.variance for count in counts) / value**2
    return Estimate(value, variance, sum(count.bias for count in counts) / value)


def _iterations(counts: Sequence[WorkCount], cpu_s: float) -> Estimate | None:
    """Ranks or repeats that could not count the loop are taken to be like the others, if few."""
    known = [count for count in counts if count.iterations is not None]
    uncounted = 1 - sum(count.cpu_s for count in known) / cpu_s if cpu_s else 0.0
    if not known or uncounted > _MOST_UNCOUNTED:
        return None
    return (
        _summed(known).times(Estimate(1 / (1 - uncounted), 0.0, uncounted))
        if uncounted > 1e-6
        else _summed(known)
    )


def _trips(counts: Sequence[WorkCount]) -> float | None:
    is_counted = all(count.iterations is not None for count in counts)
    weighted = [
        ((it.iterations if is_counted else it.cpu_s) or 0.0, it.trips) for it in counts if it.trips
    ]
    entries = sum(weight / trips for weight, trips in weighted)
    if not entries or 2 * len(weighted) < len(counts):
        return None
    # Rounding would otherwise show in a loop of constant trips.
    return round(sum(weight for weight, _ in weighted) / entries, 6)


def _why_uncounted(counts: Sequence[WorkCount], cpu_s: float) -> str:
    is_missing = sum(count.cpu_s for count in counts) < (1 - _MOST_UNCOUNTED) * cpu_s
    return _reason(counts) or (
        "some of the runs or ranks did not count it" if is_missing else "its count is too uncertain"
    )


def _reason(counts: Sequence[WorkCount]) -> str | None:
    reasons = Counter(count.unknown for count in counts if count.unknown)
    return reasons.most_common(1)[0][0] if reasons else None
