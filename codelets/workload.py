"""A built-in convolution on random operands, checked against the float64 reference."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from profile_codelet.codelets import requests
from profile_codelet.codelets.layouts import Array
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.protocol import Plan
from profile_codelet.codelets.reference import check_output


class Convolution(Protocol):
    """One with its operands in place. The parts of `run` fill `target`, in any layout."""

    target: Array

    def run(self, part: int) -> None: ...

    def result(self) -> Array:
        """In NCHW or KCRS."""


class ConvWorkload:
    def __init__(
        self,
        name: str,
        conv_pass: Pass,
        plan: Plan,
        bind: Callable[[Plan, Array, Array], Convolution],
    ) -> None:
        self._name, self._conv_pass = name, conv_pass
        _, _, self._shape = requests.completed(plan.request)
        self._operands = requests.random_operands(conv_pass, self._shape)
        self.convolution = bind(plan, *self._operands)
        self.convolution.target.fill(np.nan)  # so that a result left unwritten fails the check

    def run(self, part: int) -> None:
        self.convolution.run(part)

    def check(self) -> float:
        expected = self._conv_pass.expected(*self._operands, self._shape)
        return check_output(self._name, self.convolution.result(), expected)
