"""The codelet naive_conv_bp."""

import dataclasses

import numpy as np

from profile_codelet.codelets.direct import requests
from profile_codelet.codelets.direct.kernels import IMPLS, naive_kernel
from profile_codelet.codelets.direct.passes import Pass
from profile_codelet.codelets.parameters import chosen_params
from profile_codelet.codelets.protocol import Kernel, Parameter, Plan, Request
from profile_codelet.codelets.reference import backward_data, check_output
from profile_codelet.codelets.shapes import ConvShape


class NaiveCodelet:
    name = "naive_conv_bp"
    summary = "backward-data convolution as a plain loop nest, to compare with"
    impls = IMPLS

    def parameters(self, request: Request) -> tuple[Parameter, ...]:
        return ()

    def plan(self, request: Request) -> Plan:
        request, _, shape = requests.completed(request)
        chosen_params(self.name, request, ())
        return Plan(
            request,
            requests.facts_of(request),
            flops=shape.flops,
            executed_flops=shape.unpadded_flops,
            data_bytes=requests.data_bytes(shape),
            memory_bytes=requests.check_bytes(Pass.BACKWARD_DATA, shape),
        )

    def prepare(self, plan: Plan) -> "NaiveWorkload":
        request, impl, shape = requests.completed(plan.request)
        return NaiveWorkload(naive_kernel(impl, request.isa), shape, request.threads)


class NaiveWorkload:
    def __init__(self, kernel: Kernel, shape: ConvShape, threads: int) -> None:
        self._kernel, self._shape, self._threads = kernel, shape, threads
        self._dy, self._filter = requests.random_operands(Pass.BACKWARD_DATA, shape)
        self._sizes = sizes_of(shape)
        self._dx = np.full(shape.input_dims, np.nan, np.float32)

    def run(self, part: int) -> None:
        shape, sizes = self._shape, self._sizes
        planes = shape.batch * shape.in_channels
        first, end = planes * part // self._threads, planes * (part + 1) // self._threads
        self._kernel(self._dx.ravel(), self._dy.ravel(), self._filter.ravel(), sizes, first, end)

    def check(self) -> float:
        expected = backward_data(self._dy, self._filter, self._shape)
        return check_output(NaiveCodelet.name, self._dx, expected)


def sizes_of(shape: ConvShape) -> tuple[int, ...]:
    """The fields of struct conv_shape in native/naive.h."""
    return *dataclasses.astuple(shape)[1:], shape.out_height, shape.out_width
