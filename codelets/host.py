"""Which of the kernels' instruction sets this CPU runs, and the caches that they are cut for."""

import functools
import importlib
from dataclasses import dataclass
from types import ModuleType

from profile_codelet.codelets.errors import CodeletError
from profile_codelet.profiler.system.cpu import cpu_flags, describe_cpu

# Best first, each with the flags that it needs.
ISA_FLAGS = {"avx512": {"avx512f", "avx2", "fma"}, "avx2": {"avx2", "fma"}, "generic": set[str]()}
# The AVX-512 source and tiles on 64-byte generic vectors, which the compiler splits for any CPU.
EMULATED_AVX512 = "avx512-emulated"


@dataclass(frozen=True)
class Caches:
    """Data cache sizes of one core. The defaults are small ones, for systems that don't tell."""

    l1_bytes: int = 32 << 10
    l2_bytes: int = 512 << 10


def supported_isas() -> tuple[str, ...]:
    return tuple(isa for isa, needed in ISA_FLAGS.items() if needed <= cpu_flags())


def choose_isa(wanted: str) -> str:
    """The best path for "auto"; otherwise the one named, if this CPU can run it."""
    supported = supported_isas()
    if wanted == "auto":
        return supported[0]
    if wanted not in (*supported, EMULATED_AVX512):
        cause = f"this CPU has no {wanted}" if wanted in ISA_FLAGS else f"unknown ISA {wanted!r}"
        raise CodeletError(f"{cause}; use --isa {', '.join(supported)} or auto")
    return wanted


@functools.cache
def load_build(extension: str, isa: str) -> ModuleType:
    """The build for one instruction set of a C extension, named from this package down."""
    try:
        return importlib.import_module(f".{extension}_{isa.replace('-', '_')}", __package__)
    except ImportError as error:
        raise CodeletError(
            f"the C kernels cannot be loaded ({error}); reinstall profile-codelet"
        ) from error


@functools.cache
def caches() -> Caches:
    sizes = {cache.level: cache.size_bytes for cache in describe_cpu().caches}
    return Caches(sizes.get(1) or Caches.l1_bytes, sizes.get(2) or Caches.l2_bytes)
