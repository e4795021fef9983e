"""The analysis of one innermost loop, in words."""

from collections import Counter

from profile_codelet.profiler.model.cost import Chain, InstructionMix, LoopCost, Stream, cycles_text
from profile_codelet.profiler.model.diagnosis import LoopAnalysis, Processor
from profile_codelet.reports.blocks import Facts
from profile_codelet.reports.text import counted

_PATTERNS = {
    "contiguous": "in order",
    "runtime_stride": "by a step set at run time",
    "indirect": "through an index",
    "chase": "by chasing pointers",
    "irregular": "in no fixed step",
}


def cost_facts(analysis: LoopAnalysis, processor: Processor | None) -> Facts:
    cost, mix = analysis.cost, analysis.cost.mix
    iteration = (
        f"{counted(mix.instructions, 'instruction')}, {counted(mix.flops, 'FLOP')}, "
        f"{mix.load_bytes} bytes loaded, {mix.store_bytes} stored"
    )
    if analysis.on_path_pct < 99.5:
        iteration += f" (on the hot path, which has {analysis.on_path_pct:.0f}% of the time)"
    return Facts(
        [
            ("Per iteration", iteration),
            ("Vectorised", _vectors(mix, processor)),
            ("Arrays", _arrays(cost.streams)),
            ("Hazards", _hazards(mix)),
            ("Dependency chain", _chain(cost.chain)),
            ("Estimated cycles", _estimate(cost)),
            ("Timings", _timings(cost)),
            ("llvm-mca", _mca(cost)),
        ]
    )


def _vectors(mix: InstructionMix, processor: Processor | None) -> str:
    if mix.vectorised_pct is None:
        return "nothing to vectorise: no floating-point arithmetic and no arrays"
    width = f"{mix.vector_bits}-bit vectors" if mix.vector_bits else "scalar"
    offered = f", on a CPU with {processor.vector_bits}-bit vectors" if processor else ""
    return f"{mix.vectorised_pct:.0f}%; {width}{offered}"


def _arrays(streams: tuple[Stream, ...]) -> str:
    ways = Counter(
        _PATTERNS.get(stream.pattern) or f"in steps of {stream.stride_bytes:,} bytes"
        for stream in streams
    )
    return ", ".join(f"{count} walked {way}" for way, count in ways.items()) or "none"


def _hazards(mix: InstructionMix) -> str:
    counts = {
        "spill store": mix.spill_stores,
        "spill load": mix.spill_loads,
        "gather": mix.gathers,
        "divide": mix.divides - mix.square_roots,
        "square root": mix.square_roots,
        "call": mix.calls,
    }
    present = [counted(count, noun) for noun, count in counts.items() if count]
    return ", ".join(present) or "no spills, gathers, divides or calls"


def _chain(chain: Chain | None) -> str:
    if chain is None:
        return "none"
    cycles = cycles_text(chain.cycles)
    return (
        f"a {chain.kind} of {counted(len(chain.addresses), 'instruction')}"
        f"{', through memory' if chain.through_memory else ''}; "
        f"an estimated {cycles} cycle{'s' * (cycles != '1')} per iteration"
    )


def _estimate(cost: LoopCost) -> str:
    callees = ", callees not counted" if cost.mix.calls else ""
    return f"{cycles_text(cost.cycles)} per iteration with data in L1{callees}; limit: {cost.limit}"


def _timings(cost: LoopCost) -> str:
    if cost.is_measured:
        return "measured on the CPU that ran the loop"
    if cost.is_measured is None and cost.mca:
        return "from llvm-mca's tables"
    return "those of a generic core; `profile-codelet probe` measures this CPU's for later runs"


def _mca(cost: LoopCost) -> str:
    if cost.mca is None:
        return f"no answer: {cost.no_mca_reason}" if cost.no_mca_reason else "no answer"
    is_generic = cost.mca.model == "generic"
    model = (
        "generic model, as it is too old for this CPU" if is_generic else f"model {cost.mca.model}"
    )
    return (
        f"estimates {cycles_text(cost.mca.cycles)} cycles with its {model}; "
        f"busiest resource: {cost.mca.busiest_resource}"
    )
