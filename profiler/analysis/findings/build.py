"""Findings that one compiler option mends."""

import math
import re

from profile_codelet.profiler.analysis.cost.loop import CHAIN_LIMIT
from profile_codelet.profiler.analysis.findings import safety
from profile_codelet.profiler.analysis.findings.hot_loop import RULE_OF_THUMB, HotLoop
from profile_codelet.profiler.analysis.findings.program import Advice
from profile_codelet.profiler.analysis.findings.strides import wasteful_arrays
from profile_codelet.profiler.isa.operation import Operation
from profile_codelet.profiler.model.diagnosis import Finding

_UNOPTIMISED_SPEEDUP = 3.0
"""A rule of thumb: the code that an optimiser would make cannot be seen in code that had none."""
_UNOPTIMISED_STACK_SHARE = 0.3
_UNOPTIMISED_MOST_REGISTERS = 10
_REGISTER = re.compile(r"\b(?:[xyz]mm(\d+)|[re]([abcd]x|[sd]i)|r(\d+)[dwb]?|[xwsdqv](\d+))\b")
_TIME_OF_A_SPARED_INSTRUCTION = 0.4
"""Against a mean one's: a core does copies for next to nothing, and FMAs lengthen some chains."""
_LEAST_TRIPS = 8
_DIVIDER_BOUND = 1.25
_LEAST_SCALAR_SPEEDUP = 1.04
_INTRINSICS = re.compile(r"\b_mm_\w+")

_OPTIMISE: Advice = {
    "c": "Build with -O2 or -O3; -g can stay.",
    "rust": "Build with cargo build --release (or rustc -O); debug = true can stay.",
    "numba": "Remove debug=True, and unset NUMBA_OPT.",
    "cython": "At the top of the .pyx file, write `# distutils: extra_compile_args = -O3`.",
}
_WIDEN: Advice = {
    "c": "Build with -march=native, or -march=x86-64-v3 for any CPU with AVX2.",
    "rust": "Build with RUSTFLAGS='-C target-cpu=native'.",
    "numba": "Unset NUMBA_CPU_NAME, NUMBA_CPU_FEATURES and NUMBA_ENABLE_AVX, so that Numba "
    "compiles for this CPU.",
    "cython": "At the top of the .pyx file, write "
    "`# distutils: extra_compile_args = -march=native`.",
}


def unoptimised(loop: HotLoop) -> Finding | None:
    mix = loop.cost.mix
    accesses = mix.spill_loads + mix.spill_stores
    if loop.options.level not in (None, "0") or not mix.spill_stores:
        return None
    # Few compilers record their flags, so the code is the evidence: all on the stack, with
    # registers to spare.
    registers = {
        match for entry in loop.body.instructions for match in _REGISTER.findall(entry.text)
    }
    if accesses < _UNOPTIMISED_STACK_SHARE * mix.instructions or (
        len(registers) > _UNOPTIMISED_MOST_REGISTERS
    ):
        return None
    evidence = (
        f"Its variables live on the stack ({accesses} accesses in {mix.instructions} instructions) "
        "though registers are free, as in code built with -O0."
    )
    title = "Built without optimisation"
    return loop.core_finding(
        "unoptimised", title, evidence, _OPTIMISE, _UNOPTIMISED_SPEEDUP, RULE_OF_THUMB
    )


def narrow_vectors(loop: HotLoop) -> Finding | None:
    """Scalar arithmetic gains too, from FMAs and from needing no copies."""
    cost, mix, source = loop.cost, loop.cost.mix, loop.entry.row.source
    is_sse = mix.legacy_sse or (loop.is_scalar and mix.flops > 0)
    if not (loop.lacks_avx and is_sse) or mix.calls or wasteful_arrays(loop):
        return None
    if (
        cost.limit == CHAIN_LIMIT
        and cost.chain
        and (loop.is_scalar or cost.chain.kind != "reduction")
    ):
        return None
    text = loop.program.source_text(source.file, source.first, source.last) if source else ""
    # Wider vectors need more trips, and intrinsics or pairs such as x and y fix the width.
    is_fixed = (
        _INTRINSICS.search(text)
        or (loop.entry.trips or math.inf) < _LEAST_TRIPS
        or _is_partly_packed(loop)
    )
    spared = _spared_instructions(loop.operations)
    if loop.is_scalar or is_fixed:
        speedup = 1 / (1 - _TIME_OF_A_SPARED_INSTRUCTION * spared / mix.instructions)
        if speedup < _LEAST_SCALAR_SPEEDUP or cost.cycles > _DIVIDER_BOUND * cost.undivided_cycles:
            return None
        evidence = (
            f"It uses SSE, and this CPU's FMAs and three-operand forms would spare {spared} of "
            f"its {mix.instructions} instructions."
        )
    else:
        speedup = loop.usual_vector_bits / mix.vector_bits
        evidence = (
            f"It uses {mix.vector_bits}-bit SSE instructions, and this CPU has "
            f"{loop.program.processor.vector_bits}-bit vectors."
        )
    codelet = loop.program.run.trace.subject.codelet
    is_generic = codelet is not None and codelet.facts.get("ISA") == "generic"
    advice = "Run with --isa auto." if is_generic else _WIDEN
    check = safety.FUSED if mix.flops and loop.language not in ("numba", "rust") else None
    title = "Built for a CPU without AVX"
    return loop.core_finding("narrow_vectors", title, evidence, advice, speedup, check=check)


def _is_partly_packed(loop: HotLoop) -> bool:
    return (loop.cost.mix.vectorised_pct or 0) < 75


def _spared_instructions(path: list[Operation]) -> int:
    """Copies between vector registers, and products that go straight into a sum."""
    spared, products = 0, set[str]()
    for operation in path:
        is_copy = operation.kind == "move" and not operation.access and operation.vector_bits > 0
        is_fused = operation.kind == "add" and not products.isdisjoint(operation.reads)
        spared += is_copy or is_fused
        products -= operation.writes | operation.reads
        products |= operation.writes if operation.kind == "multiply" else set()
    return spared
