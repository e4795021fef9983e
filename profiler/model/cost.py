"""What one iteration of a loop does, and what it costs while its data is in L1."""

from dataclasses import dataclass
from typing import Literal

Pattern = Literal["contiguous", "strided", "runtime_stride", "indirect", "chase", "irregular"]
ChainKind = Literal["counter", "reduction", "recurrence", "chase"]


def cycles_text(cycles: float) -> str:
    """An estimate for people's eyes: never more than one decimal, never an exponent."""
    return f"{cycles:.0f}" if cycles >= 20 else f"{round(cycles, 1):g}"


@dataclass(frozen=True)
class InstructionMix:
    """Counts for one iteration of the machine code, which may be several of the source's.

    `vectorised_pct` is the packed share of the floating-point arithmetic; in a loop with none, of
    the instructions that move array data. `vector_bits` is the commonest packed width, 0 for none.
    Spills are accesses to fixed places on the stack. `divides` includes the two counts after it.
    """

    instructions: int
    flops: int
    load_bytes: int
    store_bytes: int
    vectorised_pct: float | None
    vector_bits: int
    element_bits: int
    legacy_sse: bool
    spill_loads: int
    spill_stores: int
    gathers: int
    divides: int
    integer_divides: int
    square_roots: int
    calls: int
    branches: int


@dataclass(frozen=True)
class Stream:
    """The accesses that walk through one array, in one iteration.

    `stride_bytes` is known for the patterns `contiguous` and `strided`. The loop uses `used_bytes`
    of the `moved_bytes` that it makes the caches bring in. `addresses` name its instructions.
    """

    pattern: Pattern
    stride_bytes: int | None
    used_bytes: int
    moved_bytes: int
    access_bytes: int
    loads: bool
    stores: bool
    addresses: tuple[int, ...]


@dataclass(frozen=True)
class Chain:
    """The slowest sequence of instructions in which each iteration waits for an earlier one.

    A `reduction` only accumulates and may be reordered; a `recurrence` may not. A `chase` loads
    the address of its next load. `load_cycles` is the part of `cycles` that its `loads` take.
    """

    kind: ChainKind
    cycles: float
    addresses: tuple[int, ...]
    through_memory: bool = False
    loads: float = 0.0
    load_cycles: float = 0.0


@dataclass(frozen=True)
class McaCost:
    """llvm-mca's own answer, untouched. `model` is the CPU that it simulated."""

    model: str
    cycles: float
    busiest_resource: str


@dataclass(frozen=True)
class LoopCost:
    """The hot path of an innermost loop. All cycles are estimates per iteration, without callees.

    `cycles` is the core model's answer and `limit` names its cause. `throughput_cycles` leaves out
    dependencies. The three after it are the cost without spills, with multiplies for divides, and
    with plain accesses for gathers. `path` lists the instructions in the order in which they run,
    and `spills` those that use the stack.
    """

    path: tuple[int, ...]
    spills: tuple[int, ...]
    mix: InstructionMix
    streams: tuple[Stream, ...]
    chain: Chain | None
    cycles: float
    limit: str
    throughput_cycles: float
    unspilled_cycles: float
    undivided_cycles: float
    ungathered_cycles: float
    mca: McaCost | None = None
    # Whether the instructions' timings are the probe's, or those of a generic core. None in an
    # older profile, where they are llvm-mca's if it gave an answer.
    is_measured: bool | None = None
    no_mca_reason: str | None = None  # A clause, where llvm-mca was wanted and gave no answer.
