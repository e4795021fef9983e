"""One pass over one shape, planned once for any number of whole calls."""

import numpy as np

from profile_codelet.codelets import requests
from profile_codelet.codelets.calls import accuracy
from profile_codelet.codelets.calls.direct_plans import direct_plans
from profile_codelet.codelets.calls.plans import fastest
from profile_codelet.codelets.calls.tasks import DirectTask, WinogradImagesTask, task_of
from profile_codelet.codelets.calls.winograd_plans import winograd_plans
from profile_codelet.codelets.direct.blocked import BLOCKED
from profile_codelet.codelets.layouts import Array
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.protocol import Request
from profile_codelet.codelets.team import Team
from profile_codelet.codelets.winograd.codelet import WINOGRAD
from profile_codelet.codelets.winograd.design import applies

Transformed = dict[tuple[Pass, int], Array]
"""Filters in Winograd's form, by pass and tile."""


class CodeletCall:
    """Through a codelet, which packs the operands into its own layouts and skips the padding."""

    def __init__(self, conv_pass: Pass, request: Request, algorithm: str) -> None:
        self._codelet = WINOGRAD[conv_pass] if algorithm == "winograd" else BLOCKED[conv_pass]
        self._plan = self._codelet.plan(request)

    def __call__(self, first: Array, second: Array) -> Array:
        convolution = self._codelet.bind(self._plan, first, second)
        with Team(self._plan.request.threads) as team:
            team.run(convolution.run)
        return convolution.result()


class NchwCall:
    """In C, straight from the caller's arrays. Any number of threads may use it at once."""

    def __init__(
        self, conv_pass: Pass, request: Request, algorithm: str, prepared: bool = False
    ) -> None:
        self._request, _, shape = requests.completed(request)
        isa, threads = self._request.isa, request.threads
        self._conv_pass, self._result_dims = conv_pass, conv_pass.dims(shape)[2]
        plans = []
        if algorithm != "winograd":
            plans.append(fastest(direct_plans(conv_pass, shape, isa, threads), threads))
        self._direct = DirectTask(isa, plans[0], threads) if plans else None
        if algorithm != "direct" and applies(shape):
            plans += winograd_plans(conv_pass, shape, isa, threads, prepared)
        self.plan = fastest(plans, threads)
        self._winograd = task_of(isa, self.plan, threads) if self.plan.tile else None

    def __call__(self, first: Array, second: Array, kept: Transformed | None = None) -> Array:
        """`kept` holds what has been made of these very filters, and gets what is missing."""
        first, second = _plain(first), _plain(second)
        result = np.empty(self._result_dims, np.float32)
        if self._winograd:
            error = self._by_winograd(first, second, result, kept)
            if not self._direct or accuracy.within_bound(error, result):
                return result
        if self._direct and self._direct.compute(first, second, result):
            return result
        return CodeletCall(self._conv_pass, self._request, "direct")(first, second)

    def _by_winograd(
        self, first: Array, second: Array, result: Array, kept: Transformed | None
    ) -> float:
        """Returns the largest error to expect."""
        assert self._winograd
        if kept is None or not isinstance(self._winograd, WinogradImagesTask):
            return self._winograd.compute(first, second, result)
        form = self._conv_pass, self.plan.tile
        if form not in kept:
            kept[form] = self._winograd.transformed(second)
        return self._winograd.compute(first, second, result, kept[form])


def _plain(array: Array) -> Array:
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy(order="C")
