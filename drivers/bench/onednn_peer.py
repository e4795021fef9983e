"""oneDNN as a peer: its direct float32 convolution, in the layouts that it prefers."""

from contextlib import ExitStack
from ctypes import c_void_p

import numpy as np

from profile_codelet.codelets.layouts import Array, aligned_zeros, ceil_div
from profile_codelet.drivers.bench import dnnl
from profile_codelet.drivers.bench.peer import OPENMP_LINGER_S, PreparedPeer, Problem
from profile_codelet.drivers.harness.timing import Contender

# The two operands of each pass, then its result.
ROLES = {
    "fp": (dnnl.ARG_SRC, dnnl.ARG_WEIGHTS, dnnl.ARG_DST),
    "bp": (dnnl.ARG_DIFF_DST, dnnl.ARG_WEIGHTS, dnnl.ARG_DIFF_SRC),
    "wu": (dnnl.ARG_SRC, dnnl.ARG_DIFF_DST, dnnl.ARG_DIFF_WEIGHTS),
}


class OneDnn:
    name = "oneDNN"
    passes = tuple(ROLES)

    def __init__(self, library: dnnl.DnnlLibrary) -> None:
        self._library = library
        self.version = library.version

    def prepare(self, owner: ExitStack, problem: Problem, threads: int = 1) -> PreparedPeer:
        library = self._library
        library.set_threads(threads)
        descriptor = self._describe(owner, problem)
        primitive = library.create(owner, "primitive", "primitive_create", descriptor)
        roles = ROLES[problem.pass_name]
        layouts = [library.chosen_layout(descriptor, role) for role in roles]
        memories = [self._allocate(owner, layout) for layout in layouts]
        arguments = dnnl.arguments(dict(zip(roles, memories, strict=True)))

        def run() -> None:
            library.set_threads(threads)
            library.execute(primitive, arguments)

        for index, operand in enumerate(problem.operands):
            self._reorder(operand, layouts[index], memories[index], inward=True)
        run()
        result = np.full(problem.expected.shape, np.nan, np.float32)
        self._reorder(result, layouts[-1], memories[-1], inward=False)
        problem.check(self.name, result)
        linger_s = OPENMP_LINGER_S if threads > 1 else 0.0
        contender = Contender(run, problem.shape.flops, linger_s)
        return PreparedPeer(contender, library.kernel_name(descriptor))

    def _describe(self, owner: ExitStack, problem: Problem) -> c_void_p:
        library, shape = self._library, problem.shape
        x, w, y = (
            library.layout(owner, sizes, dnnl.FORMAT_ANY)
            for sizes in (shape.input_dims, shape.filter_dims, shape.output_dims)
        )
        padding = dnnl.dims(shape.pad, shape.pad)
        geometry = (dnnl.dims(shape.stride, shape.stride), dnnl.dims(0, 0), padding, padding)
        no_bias = no_attributes = None

        def describe(direction: str, *values: object) -> c_void_p:
            function = f"convolution_{direction}_primitive_desc_create"
            values = (library.engine, *values, no_attributes)
            return library.create(owner, "primitive_desc", function, *values)

        direct = dnnl.CONVOLUTION_DIRECT
        forward = describe("forward", dnnl.FORWARD_TRAINING, direct, x, w, no_bias, y, *geometry)
        if problem.pass_name == "bp":
            return describe("backward_data", direct, x, w, y, *geometry, forward)
        if problem.pass_name == "wu":
            return describe("backward_weights", direct, x, w, no_bias, y, *geometry, forward)
        return forward

    def _allocate(self, owner: ExitStack, layout: c_void_p) -> c_void_p:
        """Like the codelets' arrays, so that both sides get the same huge pages."""
        buffer = aligned_zeros(ceil_div(self._library.size_bytes(layout), 4))
        owner.callback(lambda: buffer)  # Keeps the buffer for as long as oneDNN points at it.
        return self._wrap(owner, layout, buffer.ctypes.data)

    def _wrap(self, owner: ExitStack, layout: c_void_p, address: int) -> c_void_p:
        values = (layout, self._library.engine, c_void_p(address))
        return self._library.create(owner, "memory", "memory_create", *values)

    def _reorder(self, array: Array, layout: c_void_p, memory: c_void_p, inward: bool) -> None:
        """Copy between a plain array and a memory in oneDNN's layout."""
        library = self._library
        with ExitStack() as owner:
            plain = library.layout(owner, array.shape, dnnl.FORMAT_PLAIN)
            sides = [(plain, self._wrap(owner, plain, array.ctypes.data)), (layout, memory)]
            (from_layout, source), (to_layout, target) = sides if inward else sides[::-1]
            values = (from_layout, library.engine, to_layout, library.engine, None)
            plan = library.create(owner, "primitive_desc", "reorder_primitive_desc_create", *values)
            reorder = library.create(owner, "primitive", "primitive_create", plan)
            library.execute(reorder, dnnl.arguments({dnnl.ARG_SRC: source, dnnl.ARG_DST: target}))
