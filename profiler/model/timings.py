"""What instructions cost on one core, as the probe measures it. All cycles are the core's own."""

from dataclasses import dataclass

MOST_UNITS = 12
_MOST_INSTRUCTIONS = 500
_LEAST_FIGURE, _MOST_FIGURE = 0.01, 10_000


@dataclass(frozen=True)
class InstructionTiming:
    """One kind of instruction at one size. docs/probe.md lists the kinds."""

    kind: str
    element_bits: int  # 0 where the element's size makes no difference.
    vector_bits: int  # 0 for scalars.
    # Until a dependent instruction can start. For a store, until a load has its value.
    latency_cycles: float | None
    issue_cycles: float | None  # Between independent ones: the reciprocal throughput.
    # The vector units that can run it. Kinds of one width that have a number in common compete.
    units: tuple[int, ...] = ()


@dataclass(frozen=True)
class CoreTimings:
    architecture: str
    instructions: tuple[InstructionTiming, ...]
    dispatch_per_cycle: float  # Instructions; a compare and its branch count as one.
    accesses_per_cycle: float  # Loads and stores together.
    loop_cycles: float  # An iteration of the shortest loop.
    taken_branch_cycles: float
    mispredict_cycles: float  # What a mispredicted branch takes more than a predicted one.
    window_instructions: float  # How many vector instructions can wait for their operands.
    # The most that a cycle fetches, if it can fetch from only one 64-byte block of code.
    fetch_instructions: float | None = None

    @property
    def is_sound(self) -> bool:
        """Whether the cost model can work with its figures. A stored file may have any."""
        figures: list[float | None] = [self.dispatch_per_cycle, self.accesses_per_cycle]
        figures += [self.loop_cycles, self.taken_branch_cycles, self.mispredict_cycles]
        figures += [self.window_instructions, self.fetch_instructions]
        figures += (it.issue_cycles for it in self.instructions)
        return (
            0 < len(self.instructions) <= _MOST_INSTRUCTIONS
            and all(it is None or _LEAST_FIGURE < it < _MOST_FIGURE for it in figures)
            and all(
                0 <= (it.latency_cycles or 0) < _MOST_FIGURE
                and all(0 <= bits < _MOST_FIGURE for bits in (it.element_bits, it.vector_bits))
                and all(0 <= unit < MOST_UNITS for unit in it.units)
                for it in self.instructions
            )
        )
