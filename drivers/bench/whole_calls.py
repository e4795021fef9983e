"""conv2d and its gradients as entrants, timed as users call them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from profile_codelet.codelets import functions, requests
from profile_codelet.codelets.calls.arguments import Options
from profile_codelet.codelets.calls.call import NchwCall
from profile_codelet.codelets.layouts import Array
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.protocol import Parameter, Plan, Request
from profile_codelet.codelets.reference import check_output

FUNCTIONS = {"fp": "conv2d", "bp": "conv2d_backward_data", "wu": "conv2d_backward_weights"}
PREPARED_METHODS = {"fp": "PreparedConv2d", "bp": "PreparedConv2d.backward_data"}


@dataclass(frozen=True)
class WholeCall:
    """Follows the protocol of a codelet."""

    conv_pass: Pass
    algorithm: str = "auto"
    prepared: bool = False
    summary: str = "a whole call, from NCHW arrays to a new one"

    @property
    def name(self) -> str:
        function = (PREPARED_METHODS if self.prepared else FUNCTIONS)[self.conv_pass.value]
        return function if self.algorithm == "auto" else f"{function} ({self.algorithm})"

    @property
    def impls(self) -> tuple[str, ...]:
        return requests.IMPLS[:1] if self.prepared else requests.IMPLS

    def parameters(self, request: Request) -> tuple[Parameter, ...]:
        return ()

    def plan(self, request: Request) -> Plan:
        request, impl, shape = requests.completed(request)
        options = Options(
            shape.stride, shape.pad, impl, request.isa, request.threads, self.algorithm
        )
        dims = shape.input_dims, shape.filter_dims
        call = functions.planned_call(self.conv_pass, *dims, None, options, self.prepared)
        if isinstance(call, NchwCall):
            request = replace(request, params=call.plan.described())
        plan = requests.plan_of(self.conv_pass, request)
        # A second result exists while the first is checked, and Numba's operands are packed.
        memory_bytes = (plan.memory_bytes or 0) + (plan.data_bytes or 0)
        return replace(plan, executed_flops=None, memory_bytes=memory_bytes, own_threads=True)

    def prepare(self, plan: Plan) -> "CallWorkload":
        request, impl, shape = requests.completed(plan.request)
        first, second = requests.random_operands(self.conv_pass, shape)
        geometry = shape.stride, shape.pad
        result_dims = () if self.conv_pass is Pass.FORWARD else (self.conv_pass.dims(shape)[2],)
        options: dict[str, Any] = {
            "isa": request.isa,
            "threads": request.threads,
            "algorithm": self.algorithm,
        }
        if self.prepared:
            layer = functions.PreparedConv2d(second, *geometry, **options)
            method = layer.backward_data if result_dims else layer
            call = partial(method, first, *result_dims)
        else:
            function = getattr(functions, FUNCTIONS[self.conv_pass.value])
            call = partial(function, first, second, *result_dims, *geometry, impl, **options)
        expected = partial(self.conv_pass.expected, first, second, shape)
        return CallWorkload(call, lambda: check_output(self.name, call(), expected()))


@dataclass(frozen=True)
class CallWorkload:
    call: Callable[[], Array]
    check: Callable[[], float]

    def run(self, part: int) -> None:
        self.call()
