"""Profiles whose rows are given their work by the test, so that it knows every right figure."""

from dataclasses import replace

from profile_codelet.profiler.analysis.bounds.ceiling_shares import with_ceiling_shares
from profile_codelet.profiler.analysis.compare.changes import with_changes
from profile_codelet.profiler.analysis.compare.matching import matched_forest
from profile_codelet.profiler.analysis.rows import single_profile, tabulate
from profile_codelet.profiler.model.ceilings import Ceilings, LevelCeiling
from profile_codelet.profiler.model.code import Instruction
from profile_codelet.profiler.model.machine import Peak
from profile_codelet.profiler.model.work import ArrayAccess, LoopBody, Work
from tests.support.traces import TraceBuilder, loop

CEILINGS = Ceilings(
    clock_ghz=3.0,
    threads=1,
    peaks=(Peak(32, 12.0, 4.0), Peak(128, 48.0, 16.0), Peak(256, 96.0, 32.0)),
    levels=(
        LevelCeiling("L1", 32 << 10, 160.0, 1.3),
        LevelCeiling("L2", 1 << 20, 80.0, 4.0),
        LevelCeiling("memory", None, 10.0, 90.0),
    ),
)
SEARCH = "its exit depends on data"


def array(stride_bytes=32, pattern="contiguous", **fields):
    known = {"used_bytes": 32.0, "moved_bytes": 32.0, "loads": True, "stores": False}
    return ArrayAccess(pattern, stride_bytes, **{**known, "range_bytes": 64 << 20, **fields})


def body(element_bits=64, vector_bits=256, *arrays):
    return LoopBody(8.0, 0.0, 0.0, element_bits, vector_bits, arrays)


def counted_work(seconds, iterations, flops, moved_bytes, **fields):
    """`flops` and `moved_bytes` are those of an iteration."""
    known = {
        "trips": 1000.0,
        "iterations": iterations,
        "error_pct": 2.0,
        "cycles_per_iteration": seconds * CEILINGS.clock_ghz * 1e9 / iterations,
        "flops": iterations * flops,
        "flops_error_pct": 2.0 if flops else None,
        "bytes": iterations * moved_bytes,
        "gflops": iterations * flops / seconds / 1e9,
        "gb_per_s": iterations * moved_bytes / seconds / 1e9,
    }
    return Work(**known | fields)


def with_figures(profile, by_name, run=0):
    """`by_name` has, for a row's name, the fields to set in its figures."""

    def changed(row):
        runs = list(row.runs)
        runs[run] = runs[run] and replace(runs[run], **by_name.get(row.name, {}))
        return replace(row, runs=tuple(runs))

    return replace(profile, rows=tuple(map(changed, profile.rows)))


def solver_trace(name="solve", ceilings=CEILINGS):
    """Ten seconds. Loop 0 holds a triad (1) and a search (2); 3 is scalar and 4 copies."""
    nest = loop(0, 10, 20, loop(1, 12, 13), loop(2, 16, 18))
    builder = TraceBuilder(wall_s=10).function(name, nest, loop(3, 30, 33))
    builder.function("clear", loop(4, 40, 41))
    builder.function("[kernel]", category="System", module="[kernel]", kind="kernel")
    for loop_id, seconds in enumerate([0.5, 4, 0.5, 2]):
        builder.spend(seconds, (name, loop_id))
    builder.spend(1, ("clear", 4)).spend(2, "[kernel]", hits=0)
    return builder.build(ceilings=ceilings, clock_ghz=3.0)


def solver_figures(name="solve", unknown=SEARCH, event="cache-misses"):
    streams = array(), array(), array(loads=False, stores=True)
    triad = counted_work(4, 3.75e8, 8, 96, footprint_bytes=192 << 20, body=body(64, 256, *streams))
    partial = {"unknown": f"Loop 2: {unknown}", "uncounted_pct": 10.0}
    outer = counted_work(
        5, 3.75e5, 8000, 96000, trips=50.0, footprint_bytes=192 << 20, body=body(0, 0), **partial
    )
    walks = (
        array(-4096, "strided", used_bytes=4.0, moved_bytes=64.0, reuse_bytes=16 << 10),
        array(None, "indirect", used_bytes=4.0, moved_bytes=64.0, range_bytes=None),
    )
    scalar = counted_work(
        2, 1.5e9, 4, 8, trips=27.0, footprint_bytes=20480, body=body(32, 0, *walks)
    )
    fill = array(loads=False, stores=True)
    copy = counted_work(1, 1e8, 0, 32, footprint_bytes=64 << 20, body=body(0, 0, fill))
    whole = Work(flops=9e9, bytes=48e9, gflops=9 / 7, gb_per_s=48 / 7, **partial)
    figures = {
        name: {"work": whole, "page_faults": 200_000.0},
        "Loop 0": {"work": outer, "page_faults": 200_000.0},
        "Loop 1": {"work": triad, "page_faults": 200_000.0, "bound": "memory"},
        "Loop 2": {"work": Work(unknown=unknown)},
        "Loop 3": {"work": scalar, "bound": "dependency"},
        "clear": {"work": Work(flops=0.0, bytes=3.2e9, gflops=0.0, gb_per_s=3.2)},
        "Loop 4": {"work": copy, "page_faults": 600_000.0, "bound": "page_faults"},
        "[kernel]": {},
    }
    figures["clear"]["page_faults"] = 600_000.0
    figures["Loop 1"]["bound_reason"] = "It streams 192 MiB at 90% of memory's bandwidth."
    for fields in figures.values():
        fields.setdefault("page_faults", 0.0)
        if event:
            fields["events"] = {event: 5 * fields["page_faults"]}
    return figures


def solver_profile(name="solve", ceilings=CEILINGS, **texts):
    profile = single_profile(solver_trace(name, ceilings))
    return with_ceiling_shares(with_figures(profile, solver_figures(name, **texts)))


def one_loop_trace(seconds, instructions=()):
    only = replace(loop(0, 2, 3), ranges=((0x1000, 0x1100),))
    trace = TraceBuilder(wall_s=seconds).function("f", only).spend(seconds, ("f", 0))
    listing = (Instruction(0x1000 + i, b"", it, None, None) for i, it in enumerate(instructions))
    trace.functions["f"] = replace(trace.functions["f"], listing=tuple(listing))
    return trace.build(ceilings=CEILINGS)


def compared_loops(*runs):
    """Each run is a trace of one loop, and that loop's work."""
    traces = [trace for trace, _ in runs]
    profile = tabulate(traces, matched_forest(traces))
    for index, (_, work) in enumerate(runs):
        of_function = work and replace(work, trips=None, iterations=None, error_pct=None, body=None)
        profile = with_figures(
            profile, {"f": {"work": of_function}, "Loop 0": {"work": work}}, index
        )
    return with_changes(profile)
