"""What the direct codelets share: how a request is completed, and the data that they run on."""

import dataclasses
import math

import numpy as np

from profile_codelet.codelets.direct.kernels import choose_impl, choose_isa
from profile_codelet.codelets.direct.passes import Pass
from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.layers import DEFAULT_SHAPE
from profile_codelet.codelets.layouts import Array
from profile_codelet.codelets.protocol import Request
from profile_codelet.codelets.shapes import ConvShape

# Within these, every offset and every product of a size and the stride fits in 64 bits.
MOST_FLOATS = 1 << 40
LARGEST_STRIDE_OR_PAD = 1 << 16
MOST_THREADS = 4096


def completed(request: Request) -> tuple[Request, str, ConvShape]:
    """The request with its impl, ISA and shape set, then that impl and that shape."""
    impl, shape = choose_impl(request.impl), request.shape or DEFAULT_SHAPE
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


def facts_of(request: Request) -> dict[str, str]:
    facts = {"Shape": str(request.shape), "Implementation": str(request.impl), "ISA": request.isa}
    if request.params:
        facts["Parameters"] = " ".join(f"{name}={value}" for name, value in request.params.items())
    return facts


def data_bytes(shape: ConvShape) -> int:
    return 4 * sum(map(math.prod, Pass.FORWARD.dims(shape)))


def check_bytes(conv_pass: Pass, shape: ConvShape) -> int:
    """The operands, the result, its reference and their difference, and one image's scratch."""
    result = math.prod(conv_pass.dims(shape)[2])
    image = (math.prod(shape.input_dims) + math.prod(shape.output_dims)) // shape.batch
    return data_bytes(shape) + 16 * (result + image + shape.in_channels * shape.out_channels)


def random_operands(conv_pass: Pass, shape: ConvShape) -> tuple[Array, Array]:
    generator = np.random.default_rng(0)
    first, second = (generator.random(dims, np.float32) for dims in conv_pass.dims(shape)[:2])
    first -= 0.5
    second -= 0.5
    return first, second
