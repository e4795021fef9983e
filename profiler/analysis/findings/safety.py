"""What a change can do to the results, and what the user must make sure of."""

from profile_codelet.profiler.model.work import Dependence, DependenceKind

REORDERED = "Sums are added in another order, so rounding changes."
FUSED = "Fused multiply-adds may change the last bits."
FAST_MATH = (
    "-ffast-math changes rounding, assumes no NaN or infinity, and breaks compensated sums: "
    "compare the results. Keep it from other files, whose loops it can make slower."
)
RECIPROCAL = "The last bit of each quotient may change."
SINGLE = "float32 keeps about 7 digits: make sure that this is enough."

TIES: dict[DependenceKind, str] = {
    "recurrence": "each iteration needs a result of the one before",
    "array": "an iteration uses elements that another one stores",
    "fixed_element": "all iterations read an element that one of them stores",
    "indexed_read": "it reads through an index from the array that it stores to",
    "same_elements": "all iterations store to the same elements",
    "indexed_write": "it stores through an index",
    "call": "it makes calls",
    "overlap": "what it stores may overlap what it reads",
    "local_array": "its iterations share a local array",
    "passed_on": "it hands a value to the next iteration",
    "unread": "not all its addresses could be read",
}


def independence_check(dependence: Dependence | None, loop_name: str = "the loop") -> str:
    """For a change that needs independent iterations, where no dependence was seen."""
    if dependence and dependence.is_free:
        sums = f" {REORDERED}" if dependence.has_reduction else ""
        return (
            f"In this run no iteration of {loop_name} used what another one stores; that must "
            f"hold for every input.{sums}"
        )
    reason = TIES[dependence.kind] if dependence else "its addresses were not measured"
    return (
        f"Make sure that no iteration of {loop_name} uses what another one stores, or results "
        f"will be wrong. We can't tell, because {reason}."
    )


def swap_check(outer: Dependence | None) -> str:
    if outer and outer.allows_swap:
        sums = f" {REORDERED}" if outer.has_reduction else ""
        return f"In this run no dependence stood against the swap; that must always hold.{sums}"
    reason = TIES.get(outer.kind) if outer else None
    return (
        "Before you swap, make sure that each element is still computed before it is used. We "
        f"can't tell, because {reason or 'the outer loop was not measured'}."
    )
