"""What the compiler said about vectorising a loop."""

from dataclasses import dataclass
from typing import Literal

Cause = Literal[
    "aliasing",  # Arrays may overlap, and that could not be tested at run time.
    "dependence",  # An iteration needs, or may need, the result of another.
    "reduction",  # Floating-point operations would have to be reordered.
    "control_flow",
    "call",
    "trip_count",
    "access",  # A gather, a scatter or a stride that it can't handle.
    "cost",
    "other",
]


@dataclass(frozen=True)
class Remark:
    """`text` is in the compiler's words. `file` and `line` are those of the statement it blames."""

    loop: int  # The loop's id.
    is_vectorised: bool
    text: str
    cause: Cause | None = None  # None for a loop that was vectorised.
    file: str | None = None
    line: int | None = None
