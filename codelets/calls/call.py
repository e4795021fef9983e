"""One pass over one shape, planned once for any number of whole calls."""

import numpy as np

from profile_codelet.codelets import requests
from profile_codelet.codelets.calls import accuracy
from profile_codelet.codelets.calls.direct_plans import direct_plans
from profile_codelet.codelets.calls.plans import fastest
from profile_codelet.codelets.calls.tasks import (
    DirectTask,
    WinogradGradientTask,
    WinogradImagesTask,
)
from profile_codelet.codelets.calls.winograd_plans import winograd_plans
from profile_codelet.codelets.direct.blocked import BLOCKED
from profile_codelet.codelets.layouts import Array
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.protocol import Request
from profile_codelet.codelets.team import Team
from profile_codelet.codelets.winograd.codelet import WINOGRAD
from profile_codelet.codelets.winograd.design import applies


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
        self._direct: DirectTask | None = None
        self._winograd: WinogradImagesTask | WinogradGradientTask | None = None
        plans = []
        if algorithm != "winograd":
            plans.append(fastest(direct_plans(conv_pass, shape, isa, threads), threads))
            self._direct = DirectTask(isa, plans[0], threads)
        if algorithm != "direct" and applies(shape):
            plans += winograd_plans(conv_pass, shape, isa, threads, prepared)
        self.plan = fastest(plans, threads)
        if self.plan.tile:
            for_weights = conv_pass is Pass.BACKWARD_WEIGHTS
            task = WinogradGradientTask if for_weights else WinogradImagesTask
            self._winograd = task(isa, self.plan, threads)

    def __call__(
        self, first: Array, second: Array, kept: dict[object, Array] | None = None
    ) -> Array:
        """`kept` holds what has been made of these very filters, and gets what is missing."""
        first, second = _plain(first), _plain(second)
        result = np.empty(self._result_dims, np.float32)
        if self._winograd:
            if kept is not None and isinstance(self._winograd, WinogradImagesTask):
                form = self._conv_pass, self.plan.tile
                if form not in kept:
                    kept[form] = self._winograd.transformed(second)
                error = self._winograd.compute(first, second, result, kept[form])
            else:
                error = self._winograd.compute(first, second, result)
            if not self._direct or accuracy.within_bound(error, result):
                return result
        assert self._direct
        if self._direct.compute(first, second, result):
            return result
        return CodeletCall(self._conv_pass, self._request, "direct")(first, second)


def _plain(array: Array) -> Array:
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy(order="C")
