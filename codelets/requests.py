"""What the built-in convolutions share: how a request becomes a plan, and their operands."""

import dataclasses
import math

import numpy as np

from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.host import choose_isa
from profile_codelet.codelets.layers import DEFAULT_SHAPE
from profile_codelet.codelets.layouts import Array
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.protocol import Plan, Request
from profile_codelet.codelets.shapes import ConvShape

IMPLS = ("c", "numba")
# Within these, every offset and every product of a size and the stride fits in 64 bits.
MOST_FLOATS = 1 << 40
LARGEST_STRIDE_OR_PAD = 1 << 16
MOST_THREADS = 4096


def completed(request: Request) -> tuple[Request, str, ConvShape]:
    """The request with its impl, ISA and shape set, then that impl and that shape."""
    impl, shape = IMPLS[0] if request.impl is None else request.impl, request.shape or DEFAULT_SHAPE
    if impl not in IMPLS:
        raise CodeletError(f"unknown implementation {impl!r}; use {' or '.join(IMPLS)}")
    if not 1 <= request.threads <= MOST_THREADS:
        raise CodeletError(f"threads is {request.threads}; it must be from 1 to {MOST_THREADS}")
    if max(shape.stride, shape.pad) > LARGEST_STRIDE_OR_PAD:
        raise CodeletError(f"stride and padding must be at most {LARGEST_STRIDE_OR_PAD}")
    if max(map(math.prod, Pass.FORWARD.dims(shape))) > MOST_FLOATS:
        raise CodeletError(
            f"this shape does not fit in memory: an array would take over {4 * MOST_FLOATS >> 40} "
            "TiB; use a smaller batch or image, or fewer channels"
        )
    isa = choose_isa(request.isa)
    return dataclasses.replace(request, impl=impl, isa=isa, shape=shape), impl, shape


def plan_of(
    conv_pass: Pass,
    request: Request,
    tuned: bool = False,
    own_bytes: int = 0,
    executed_flops: int | None = None,
) -> Plan:
    """`own_bytes` is what the kernel allocates. Unless told, it skips just the padding's FLOPs."""
    request, impl, shape = completed(request)
    facts = {"Shape": str(shape), "Implementation": impl, "ISA": request.isa}
    if request.params:
        facts["Parameters"] = " ".join(f"{name}={value}" for name, value in request.params.items())
    data_bytes = 4 * sum(map(math.prod, conv_pass.dims(shape)))
    # The check holds the result's reference, their difference, and one image's scratch.
    result = math.prod(conv_pass.dims(shape)[2])
    image = (math.prod(shape.input_dims) + math.prod(shape.output_dims)) // shape.batch
    check_bytes = 16 * (result + image + shape.in_channels * shape.out_channels)
    return Plan(
        request,
        facts,
        tuned,
        flops=shape.flops,
        executed_flops=executed_flops or shape.unpadded_flops,
        data_bytes=data_bytes,
        memory_bytes=own_bytes + data_bytes + check_bytes,
    )


def random_operands(conv_pass: Pass, shape: ConvShape) -> tuple[Array, Array]:
    generator = np.random.default_rng(0)
    first, second = (generator.random(dims, np.float32) for dims in conv_pass.dims(shape)[:2])
    first -= 0.5
    second -= 0.5
    return first, second
