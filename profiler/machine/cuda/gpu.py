"""Opens the GPU, or says why there is none to open."""

import contextlib
import ctypes
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from typing import Any

from profile_codelet.profiler.model.errors import UserError

_INSTALL = (
    "install the CuPy that matches the driver: pip install cupy-cuda12x for CUDA 12, "
    "pip install cupy-cuda13x for CUDA 13"
)


@dataclass(frozen=True)
class Gpu:
    cupy: Any
    kernels: Any
    name: str
    l2_bytes: int
    free_bytes: int


@contextlib.contextmanager
def open_gpu() -> Iterator[Gpu]:
    """The first visible device. CUDA's failures inside the block become UserErrors."""
    _require_device()
    try:
        import cupy
    except ImportError as error:
        raise UserError(f"--device cuda needs CuPy, which can't be loaded; {_INSTALL}") from error
    try:
        properties = cupy.cuda.runtime.getDeviceProperties(0)
        source = resources.files(__package__).joinpath("kernels.cu").read_text()
        yield Gpu(
            cupy=cupy,
            kernels=cupy.RawModule(code=source),
            name=properties["name"].decode(errors="replace"),
            l2_bytes=properties["l2CacheSize"],
            free_bytes=cupy.cuda.runtime.memGetInfo()[0],
        )
    except MemoryError as error:
        raise UserError("the GPU has too little free memory; stop its other programs") from error
    except (RuntimeError, OSError, cupy.cuda.compiler.CompileException) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"CUDA failed ({cause}); check nvidia-smi, and {_INSTALL}") from error


def _require_device() -> None:
    """Asks the driver itself, so that nobody is sent to install CuPy on a machine with no GPU."""
    remedy = "run it where nvidia-smi lists one, or leave out --device to probe the CPU"
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise UserError(
            f"--device cuda needs an NVIDIA GPU (and CuPy), and this machine has no CUDA driver; "
            f"{remedy}"
        ) from error
    count = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        raise UserError(
            f"--device cuda needs an NVIDIA GPU, and CUDA finds none (see CUDA_VISIBLE_DEVICES); "
            f"{remedy}"
        )
