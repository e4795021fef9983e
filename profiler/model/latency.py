"""Latency measurements from a CPU, a GPU or another tool's log, and what is inferred from them."""

from dataclasses import dataclass

from profile_codelet.profiler.model.machine import Curve, LatencyUnit, ReportedCache


@dataclass(frozen=True)
class LatencyOrigin:
    """Where measurements come from. `notes` tell what was assumed or left out."""

    name: str
    clock_ghz: float | None = None
    caches: tuple[ReportedCache, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sweep:
    origin: LatencyOrigin
    curve: Curve


@dataclass(frozen=True)
class Plateau:
    """A level of a curve, in the curve's unit. The last one has no size."""

    name: str
    size_bytes: int | None
    latency: float


@dataclass(frozen=True)
class Hierarchy:
    plateaus: tuple[Plateau, ...]
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class AccessTrace:
    """The latency of each access of a walk through cold memory.

    Access `i` lies `steps[i]` strides from the first. `repeat_latency` is that of reading one
    address again, where that was measured.
    """

    origin: LatencyOrigin
    steps: tuple[int, ...]
    latencies: tuple[float, ...]
    unit: LatencyUnit
    stride_bytes: int | None
    repeat_latency: float | None = None


@dataclass(frozen=True)
class MissPattern:
    """What a trace shows, in its unit. `line_starts` index the accesses that enter a new line."""

    hit: float | None
    miss: float | None
    line_bytes: int | None
    line_starts: tuple[int, ...] = ()
    warnings: tuple[str, ...] = ()
