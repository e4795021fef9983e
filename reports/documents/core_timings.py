"""Lays out the measured timings of a core's instructions."""

from collections import defaultdict
from collections.abc import Sequence

from profile_codelet.profiler.model.timings import CoreTimings, InstructionTiming
from profile_codelet.reports.blocks import Block, Cell, Facts, Paragraph, Table

_LABELS = {
    "add": "Add",
    "multiply": "Multiply",
    "fma": "FMA",
    "accumulate": "FMA, through its sum",
    "divide": "Divide",
    "sqrt": "Square root",
    "min_max": "Minimum, maximum",
    "convert": "Convert",
    "resize": "Convert to another size",
    "shuffle": "Shuffle",
    "permute": "Shuffle across lanes",
    "logic": "Vector logic",
    "vector_integer": "Vector integer add",
    "vector_multiply": "Vector integer multiply",
    "load": "Load",
    "store": "Store, to a load",
    "gather": "Gather",
    "scatter": "Scatter",
    "transfer": "Vector to integer register",
    "integer": "Integer add",
    "shift": "Integer shift",
    "integer_multiply": "Integer multiply",
    "integer_divide": "Integer divide",
    "integer_load": "Integer load",
    "integer_store": "Integer store, to a load",
    "branch": "Branch, not taken",
}


def timing_blocks(timings: CoreTimings | None) -> list[Block]:
    if timings is None:
        return [Paragraph("This probe has no timings of instructions; probe again.", "quiet")]
    facts = [
        ("Dispatch", f"{timings.dispatch_per_cycle:.2g} instructions per cycle"),
        ("Loads and stores", f"{timings.accesses_per_cycle:.2g} per cycle together"),
        ("Window", f"{timings.window_instructions:.0f} vector instructions can wait"),
        ("Cycles per taken branch", f"{timings.taken_branch_cycles:.2g}"),
        ("Cycles per mispredicted branch", f"{timings.mispredict_cycles:.0f}"),
    ]
    if fetched := timings.fetch_instructions:
        facts.insert(0, ("Fetch", f"up to {fetched:.0f} instructions per cycle, from one block"))
    return [_table(timings.instructions), Facts(facts)]


def _table(instructions: Sequence[InstructionTiming]) -> Table:
    widths = sorted({it.vector_bits for it in instructions})
    by_row: dict[tuple[str, int], dict[int, InstructionTiming]] = defaultdict(dict)
    for it in instructions:
        by_row[it.kind, it.element_bits][it.vector_bits] = it
    rows: list[list[Cell]] = []
    for kind, label in _LABELS.items():
        sizes = sorted(bits for row_kind, bits in by_row if row_kind == kind)
        cells = {bits: _cells(by_row[kind, bits], widths) for bits in sizes}
        if len(set(cells.values())) == 1:
            rows.append([label, *cells[sizes[0]]])
        else:
            rows += ([f"{label}, {bits}-bit", *cells[bits]] for bits in sizes)
    columns = ("Instruction", *(f"{bits} bits" if bits else "Scalar" for bits in widths), "Units")
    return Table(columns, rows, "Instructions: latency / cycles between independent ones")


def _cells(by_width: dict[int, InstructionTiming], widths: Sequence[int]) -> tuple[str, ...]:
    """The units are those of the widest vectors."""
    figures = (_figures(by_width[bits]) if bits in by_width else "" for bits in widths)
    return (*figures, " ".join(map(str, by_width[max(by_width)].units)))


def _figures(timing: InstructionTiming) -> str:
    both = (timing.latency_cycles, timing.issue_cycles)
    return " / ".join("-" if it is None else f"{round(it, 2 if it < 1 else 1):g}" for it in both)
