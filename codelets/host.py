"""What the kernels need to know of this CPU: its name, its vector instructions and its caches."""

import functools
import platform
from dataclasses import dataclass
from pathlib import Path

from profile_codelet.codelets.errors import CodeletError

# Best first. Each path needs these flags of /proc/cpuinfo, which also reflect the kernel's support.
ISA_FLAGS = {"avx512": {"avx512f", "avx2", "fma"}, "avx2": {"avx2", "fma"}, "generic": set[str]()}
CACHE_FOLDER = Path("/sys/devices/system/cpu/cpu0/cache")


@dataclass(frozen=True)
class Caches:
    """Data cache sizes of one core. The defaults are small ones, for systems that don't tell."""

    l1_bytes: int = 32 << 10
    l2_bytes: int = 512 << 10


def cpu_name() -> str:
    """Tells CPU models apart even where a hypervisor gives them all one brand name."""
    keys = ("model name", "cpu family", "model", "CPU implementer", "CPU part")
    return " ".join([platform.machine(), *(_cpuinfo()[key] for key in keys if key in _cpuinfo())])


def supported_isas() -> tuple[str, ...]:
    flags = set(_cpuinfo().get("flags", "").split())
    return tuple(isa for isa, needed in ISA_FLAGS.items() if needed <= flags)


def choose_isa(wanted: str) -> str:
    """The best path for "auto"; otherwise the one named, if this CPU can run it."""
    supported = supported_isas()
    if wanted == "auto":
        return supported[0]
    if wanted not in supported:
        cause = f"this CPU has no {wanted}" if wanted in ISA_FLAGS else f"unknown ISA {wanted!r}"
        raise CodeletError(f"{cause}; use --isa {', '.join(supported)} or auto")
    return wanted


@functools.cache
def caches() -> Caches:
    sizes = {}
    for cache in CACHE_FOLDER.glob("index*"):
        try:
            level, kind, size = (
                (cache / name).read_text().strip() for name in ("level", "type", "size")
            )
            if level in ("1", "2") and kind != "Instruction" and int(size[:-1]) > 0:
                sizes[f"l{level}_bytes"] = int(size.removesuffix("K")) << 10
        except (OSError, ValueError):
            continue
    return Caches(**sizes)


@functools.cache
def _cpuinfo() -> dict[str, str]:
    try:
        first_cpu = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    except OSError:
        return {}
    pairs = (line.partition(":") for line in first_cpu.splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}
