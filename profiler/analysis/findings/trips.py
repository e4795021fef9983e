"""The finding on loops that end before their vectors, or their unrolling, pay off."""

from profile_codelet.profiler.analysis.findings.hot_loop import RULE_OF_THUMB, HotLoop
from profile_codelet.profiler.model.diagnosis import Finding

_SHORT_LOOP_OVERHEAD = 0.12
"""Entering a loop costs about one trip, so more than this suggests fewer than ten."""
_MOST_REMAINDER_TRIPS = 64
_FEW_VECTOR_TRIPS = 3
_MOST_UNROLLED_TRIPS = 16
_REMAINDER_SPEEDUP, _UNROLLED_SPEEDUP = 1.6, 1.3

_FIT_THE_VECTORS = (
    "Make the length a compile-time constant, pad the rows to a multiple of the vector's lanes, "
    "or join the loop with the one around it into one long loop."
)
_PADDING = "Padding must not reach the results: keep it zero in sums."
_TITLE = "Too few trips for the vector body"


def is_remainder(loop: HotLoop) -> bool:
    """Whether it runs in place of a vector body because the loop is short."""
    trips = loop.entry.trips
    is_part = loop.loop.part == "remainder" or (loop.loop.part == "version" and trips is not None)
    return is_part and (trips or 0) < _MOST_REMAINDER_TRIPS and _has_vector_body(loop)


def _has_vector_body(loop: HotLoop) -> bool:
    loops = loop.function.function.all_loops()
    return any(it.part == "vector body" and it.part_of == loop.loop.part_of for it in loops)


def is_short(loop: HotLoop) -> bool:
    """Whether a scalar loop would hardly fill two vectors."""
    if loop.entry.trips:
        return loop.entry.trips < 2 * loop.lanes
    entry, around_pct = loop.entry, 0.0
    for _ in range(2):
        if (outer := loop.program.outer(entry)) is None:
            break
        entry, around_pct = outer, around_pct + outer.figures.coverage_pct
    return around_pct > _SHORT_LOOP_OVERHEAD * loop.entry.figures.coverage_pct


def few_trips(loop: HotLoop) -> Finding | None:
    trips = loop.entry.trips
    if is_remainder(loop):
        count = f", {trips:.3g} iterations at a time" if trips else ""
        evidence = f"The compiler made a vector body, but the time goes to its remainder{count}."
    elif body := _short_vector_body(loop):
        evidence = body
    elif _is_left_rolled(loop):
        return loop.core_finding(
            "few_trips",
            "Short loops are not unrolled",
            f"It always has {trips:.0f} trips, and gcc unrolls such loops only at -O3.",
            "Build with -O3. The length must be a compile-time constant.",
            _UNROLLED_SPEEDUP,
            RULE_OF_THUMB,
        )
    else:
        return None
    return loop.core_finding(
        "few_trips", _TITLE, evidence, _FIT_THE_VECTORS, _REMAINDER_SPEEDUP, RULE_OF_THUMB, _PADDING
    )


def _short_vector_body(loop: HotLoop) -> str | None:
    """gcc writes a remainder out, so its time is that of the loop around the vector body."""
    inner, own_pct = loop.program.inner(loop.entry), loop.entry.figures.coverage_pct
    work = inner[0].figures.work if inner else None
    if not (work and work.body and work.body.vector_bits and work.trips):
        return None
    inside_pct = sum(it.figures.inclusive_pct for it in inner)
    if work.trips > _FEW_VECTOR_TRIPS or own_pct < inside_pct or not _repeats_lines(loop):
        return None
    return (
        f"The vector body of {inner[0].name} runs {work.trips:.3g} times at a time. Its set-up and "
        f"remainder, which stand in this loop, take {own_pct / inside_pct:.1f} times as long."
    )


def _repeats_lines(loop: HotLoop) -> bool:
    """Whether most of its own time is on the source lines of its inner loop."""
    source, heat = loop.program.inner(loop.entry)[0].row.source, loop.body.heat
    if source is None:
        return False
    lines = range(source.first, source.last + 1)
    on_them = (it for it in loop.body.instructions if it.file == source.file and it.line in lines)
    return 2 * sum(heat[it.address] for it in on_them) > sum(heat.values())


def _is_left_rolled(loop: HotLoop) -> bool:
    trips, options = loop.entry.trips, loop.options
    is_constant = trips is not None and trips.is_integer() and 1 < trips <= _MOST_UNROLLED_TRIPS
    return is_constant and options.is_gcc and options.level == "2" and not loop.cost.mix.calls
