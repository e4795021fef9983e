"""Where a loop stands under the machine's ceilings."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from profile_codelet.profiler.model.ceilings import Ceilings, LevelCeiling
from profile_codelet.profiler.model.profile import Profile, Row, RowRun
from profile_codelet.profiler.model.work import Work

# Ceilings are measured with one simple kernel, which a loop may beat by a little. Far past one, the
# loop is not under it: its vectors are of mixed widths, or its data lie nearer than they seem to.
MOST_SHARE_OF_CEILING = 1.6


class Arithmetic(NamedTuple):
    element_bits: int
    vector_bits: int  # 0 for scalar arithmetic.


class LoopCeiling(NamedTuple):
    """The limit that a loop would meet first if it ran faster, and how much of it is in use."""

    name: str  # `peak`, a narrower one such as `scalar peak`, or a level such as `L2`.
    share_pct: float


def level_name(level: LevelCeiling) -> str:
    return level.name if level.size_bytes else "memory"


def nest_of(profile: Profile, row: Row) -> Sequence[Row]:
    """The row and the loops inside it."""
    rows, end = profile.rows, row.id + 1
    while end < len(rows) and rows[end].depth > row.depth:
        end += 1
    return rows[row.id : end]


def main_arithmetic(profile: Profile, row: Row, run: int) -> Arithmetic | None:
    """That of the loop which does most of the row's FLOPs itself."""
    own_flops: dict[int | None, float] = {}
    kinds: dict[int, Arithmetic] = {}
    for inner, _, work in _counted_loops(profile, row, run):
        own_flops[inner.id] = work.flops or 0.0
        own_flops[inner.parent] = own_flops.get(inner.parent, 0.0) - (work.flops or 0.0)
        if work.body and work.body.element_bits:
            kinds[inner.id] = Arithmetic(work.body.element_bits, work.body.vector_bits)
    return kinds[max(kinds, key=own_flops.__getitem__)] if kinds else None


def loop_ceiling(profile: Profile, row: Row, run: int) -> LoopCeiling | None:
    """None for a function, without ceilings, and for a loop with no known rate."""
    figures, ceilings = row.runs[run], profile.runs[run].trace.subject.ceilings
    if row.kind != "loop" or not (figures and figures.work and ceilings):
        return None
    work, limits = figures.work, []
    if work.gflops and (arithmetic := main_arithmetic(profile, row, run)):
        limits.append(_arithmetic_ceiling(ceilings, arithmetic, work.gflops))
    is_serial = figures.threads <= 1 and ceilings.ranks_on_node == 1
    levels = ceilings.levels_alone if is_serial and ceilings.levels_alone else ceilings.levels
    if work.gb_per_s:
        limits.append(LoopCeiling(level_name(levels[0]), 100 * work.gb_per_s / levels[0].gb_per_s))
    if cpu_s := figures.inclusive_pct / 100 * profile.runs[run].cpu_s:
        needed_s = _delivery_s(levels, _counted_loops(profile, row, run))
        for level, seconds in zip(levels[1:], needed_s[1:], strict=True):
            if 0 < seconds <= MOST_SHARE_OF_CEILING * cpu_s:
                limits.append(LoopCeiling(level_name(level), 100 * seconds / cpu_s))
    return max(limits, key=lambda limit: limit.share_pct, default=None)


def _counted_loops(profile: Profile, row: Row, run: int) -> Iterator[tuple[Row, RowRun, Work]]:
    for inner in nest_of(profile, row):
        if (figures := inner.runs[run]) and figures.work:
            yield inner, figures, figures.work


def _arithmetic_ceiling(ceilings: Ceilings, arithmetic: Arithmetic, gflops: float) -> LoopCeiling:
    widest_gflops = ceilings.peak_gflops(arithmetic.element_bits)
    own_gflops = ceilings.peak_gflops(*arithmetic)
    if own_gflops >= widest_gflops or gflops > MOST_SHARE_OF_CEILING * own_gflops:
        return LoopCeiling("peak", 100 * gflops / widest_gflops)
    width = f"{arithmetic.vector_bits}-bit" if arithmetic.vector_bits else "scalar"
    return LoopCeiling(f"{width} peak", 100 * gflops / own_gflops)


def _delivery_s(
    levels: Sequence[LevelCeiling], loops: Iterator[tuple[Row, RowRun, Work]]
) -> list[float]:
    """For each level, the time that it needs for the lines which come from it or through it."""
    seconds = [0.0] * len(levels)
    for _, figures, work in loops:
        arrays = work.body.arrays if work.body else ()
        data_bytes = work.footprint_bytes or sum(array.range_bytes or 0 for array in arrays)
        own_part_bytes = data_bytes / max(1, figures.threads)
        # Indices and pointers may stay near one another, and then draw nothing from afar.
        for array in (it for it in arrays if it.pattern in ("contiguous", "strided")):
            held_bytes = own_part_bytes if array.reuse_bytes is None else array.reuse_bytes
            moved_gb = (work.iterations or 0.0) * array.moved_bytes / 1e9
            for index, level in enumerate(levels):
                write_gb_per_s = level.write_gb_per_s or level.gb_per_s
                seconds[index] += moved_gb / (write_gb_per_s if array.stores else level.gb_per_s)
                if level.size_bytes is None or held_bytes <= level.size_bytes:
                    break
    return seconds
