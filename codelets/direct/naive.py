"""The codelet naive_conv_bp."""

import numpy as np

from profile_codelet.codelets import requests
from profile_codelet.codelets.direct.kernels import naive_kernel
from profile_codelet.codelets.layouts import Array
from profile_codelet.codelets.parameters import chosen_params
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.pieces import split
from profile_codelet.codelets.protocol import Parameter, Plan, Request
from profile_codelet.codelets.workload import ConvWorkload


class NaiveCodelet:
    name = "naive_conv_bp"
    summary = "backward-data convolution as a plain loop nest, to compare with"
    impls = requests.IMPLS

    def parameters(self, request: Request) -> tuple[Parameter, ...]:
        return ()

    def plan(self, request: Request) -> Plan:
        plan = requests.plan_of(Pass.BACKWARD_DATA, request)
        chosen_params(self.name, plan.request, ())
        return plan

    def prepare(self, plan: Plan) -> ConvWorkload:
        return ConvWorkload(self.name, Pass.BACKWARD_DATA, plan, NaiveConvolution)


class NaiveConvolution:
    def __init__(self, plan: Plan, dy: Array, filters: Array) -> None:
        request, impl, shape = requests.completed(plan.request)
        self.target = np.empty(shape.input_dims, np.float32)
        self._kernel = naive_kernel(impl, request.isa)
        self._arguments = self.target.ravel(), dy.ravel(), filters.ravel(), shape.sizes
        self._planes = split(range(shape.batch * shape.in_channels), request.threads)

    def run(self, part: int) -> None:
        self._kernel(*self._arguments, self._planes[part].start, self._planes[part].stop)

    def result(self) -> Array:
        return self.target
