"""PyTorch as the peer of whole calls: from contiguous NCHW tensors to a new one."""

from contextlib import ExitStack
from functools import partial

import numpy as np
import torch

from profile_codelet.codelets.passes import Pass
from profile_codelet.drivers.bench.errors import PeerError
from profile_codelet.drivers.bench.peer import OPENMP_LINGER_S, PreparedPeer, Problem
from profile_codelet.drivers.harness.timing import Contender
from profile_codelet.profiler.model.bench import PASSES


class PyTorch:
    name = "PyTorch"
    passes = PASSES

    def __init__(self) -> None:
        self.version = str(torch.__version__)

    def prepare(self, owner: ExitStack, problem: Problem, threads: int = 1) -> PreparedPeer:
        shape, (first, second) = problem.shape, problem.operands
        unread = np.zeros(Pass(problem.pass_name).dims(shape)[2], np.float32)
        # As copies, which are aligned as PyTorch likes.
        first, second, unread = map(torch.tensor, (first, second, unread))
        geometry = [shape.stride] * 2, [shape.pad] * 2
        if problem.pass_name == "fp":
            call = partial(torch.nn.functional.conv2d, first, second, None, *geometry)
        else:
            # What autograd calls. torch.nn.grad's functions would copy a stand-in for `unread` too.
            is_data = problem.pass_name == "bp"
            dy_x_w = (first, unread, second) if is_data else (second, first, unread)
            plain = [1, 1], False, [0, 0], 1  # No dilation, transposition or groups.
            backward = torch.ops.aten.convolution_backward.default
            call = partial(
                backward, *dy_x_w, None, *geometry, *plain, [is_data, not is_data, False]
            )

        def take_turn() -> None:
            torch.set_num_threads(threads)

        take_turn()
        try:
            result = call()
        except RuntimeError as error:
            raise PeerError(str(error)) from None
        wanted = result if problem.pass_name == "fp" else result[problem.pass_name == "wu"]
        problem.check(self.name, wanted.numpy())
        linger_s = OPENMP_LINGER_S if threads > 1 else 0.0
        return PreparedPeer(Contender(call, shape.flops, linger_s, take_turn))
