"""The three passes of a convolution layer."""

from enum import Enum

from profile_codelet.codelets import reference
from profile_codelet.codelets.layouts import Array, Dims
from profile_codelet.codelets.shapes import ConvShape


class Pass(Enum):
    FORWARD = "fp"
    BACKWARD_DATA = "bp"
    BACKWARD_WEIGHTS = "wu"

    __hash__ = (
        object.__hash__
    )  # Enum's own is in Python, and a whole call looks its plan up by this.

    @property
    def codelet_name(self) -> str:
        return f"cache_block_conv_{self.value}"

    @property
    def description(self) -> str:
        return self.name.lower().replace("_", "-")

    def dims(self, shape: ConvShape) -> tuple[Dims, Dims, Dims]:
        """The dimensions of the two operands and of the result."""
        x, w, y = shape.input_dims, shape.filter_dims, shape.output_dims
        return {"fp": (x, w, y), "bp": (y, w, x), "wu": (x, y, w)}[self.value]

    def expected(self, first: Array, second: Array, shape: ConvShape) -> reference.Doubles:
        compute = {
            "fp": reference.forward,
            "bp": reference.backward_data,
            "wu": reference.backward_weights,
        }
        return compute[self.value](first, second, shape)
