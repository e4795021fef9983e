"""What the system says about the CPU. Every run reads this, so it only opens a few small files."""

import functools
import os
from pathlib import Path

from profile_codelet.profiler.model.machine import Cpu, ReportedCache
from profile_codelet.profiler.system import cgroup, procfs

_ROOT = Path("/")
_CPU_FOLDER = "sys/devices/system/cpu/cpu"
_SIZE_FACTORS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
_X86_VECTORS = (("avx512f", 512, "AVX-512"), ("avx2", 256, "AVX2"), ("avx", 256, "AVX"))
_SIGNATURE_FIELDS = ("vendor_id", "cpu family", "model", "CPU implementer", "CPU part")
_KEY_FIELDS = ("model name", "cpu family", "model", "CPU implementer", "CPU part")
# Arm kernels give no model name, only the numbers of the designer and of the core.
_ARM_CORES = {
    ("0x41", "0xd03"): "Arm Cortex-A53",
    ("0x41", "0xd08"): "Arm Cortex-A72",
    ("0x41", "0xd0b"): "Arm Cortex-A76",
    ("0x41", "0xd0c"): "Arm Neoverse N1",
    ("0x41", "0xd40"): "Arm Neoverse V1",
    ("0x41", "0xd49"): "Arm Neoverse N2",
    ("0x41", "0xd4f"): "Arm Neoverse V2",
    ("0x46", "0x001"): "Fujitsu A64FX",
    ("0xc0", "0xac3"): "AmpereOne",
}


@functools.cache
def describe_cpu() -> Cpu:
    return read_cpu(_ROOT, os.uname().machine, os.sched_getaffinity(0))


def cpu_quota(pid: int | str = "self", root: Path = _ROOT) -> float | None:
    """How many CPUs' worth of time the process's cgroups allow, as `docker run --cpus` sets it."""
    shares = [
        cgroup.numbers_in(folder / "cpu.max")
        for folder in cgroup.enclosing_groups(cgroup.UNIFIED, root, pid)
    ] + [
        cgroup.numbers_in(folder / "cpu.cfs_quota_us")
        + cgroup.numbers_in(folder / "cpu.cfs_period_us")
        for folder in cgroup.enclosing_groups("cpu", root, pid)
    ]
    return min((share[0] / share[1] for share in shares if len(share) == 2), default=None)


@functools.cache
def cpu_flags(root: Path = _ROOT) -> frozenset[str]:
    """The features that both the CPU and the kernel support, as /proc/cpuinfo names them."""
    fields = _first_processor(root)
    return frozenset(fields.get("flags", fields.get("Features", "")).split())


def cpu_key(root: Path = _ROOT) -> str:
    """Tells CPU models apart, even where a hypervisor gives them all one brand name.

    Tuned parameters and search journals are stored under it, so its spelling must not change.
    """
    fields = _first_processor(root)
    return " ".join([os.uname().machine, *(fields[key] for key in _KEY_FIELDS if key in fields)])


@functools.cache
def core_of(cpu: int, root: Path = _ROOT) -> int:
    """The lowest-numbered CPU that shares a core with this one."""
    siblings = _read(root / f"{_CPU_FOLDER}{cpu}/topology/thread_siblings_list")
    return min(procfs.parse_cpu_list(siblings), default=cpu)


def read_cpu(root: Path, architecture: str, usable_cores: set[int]) -> Cpu:
    """Describe the first usable core from the proc/ and sys/ under `root`, which may be missing."""
    fields = {key: " ".join(value.split()) for key, value in _first_processor(root).items()}
    flags = cpu_flags(root)
    if architecture == "aarch64":
        vector_bits, vector_isa = _arm_vectors(root, flags)
    else:
        present = (entry[1:] for entry in _X86_VECTORS if entry[0] in flags)
        vector_bits, vector_isa = next(present, (128, "SSE2"))
    return Cpu(
        name=_name(fields, architecture),
        architecture=architecture,
        vector_bits=vector_bits,
        vector_isa=vector_isa,
        has_fma=architecture == "aarch64" or "fma" in flags,
        cores=len(usable_cores),
        caches=_caches(root / f"{_CPU_FOLDER}{min(usable_cores)}/cache"),
        signature=" ".join(fields[key] for key in _SIGNATURE_FIELDS if key in fields),
    )


@functools.cache
def _first_processor(root: Path) -> dict[str, str]:
    """Stops at the first blank line: the kernel makes the rest on demand, which is slow."""
    fields: dict[str, str] = {}
    try:
        with (root / "proc/cpuinfo").open(errors="replace") as lines:
            for line in lines:
                if not line.strip():
                    break
                key, _, value = line.partition(":")
                fields[key.strip()] = value.strip()
    except OSError:
        pass
    return fields


def _name(fields: dict[str, str], architecture: str) -> str:
    core = (fields.get("CPU implementer", ""), fields.get("CPU part", ""))
    return _ARM_CORES.get(core) or fields.get("model name") or f"{architecture} CPU"


def _arm_vectors(root: Path, flags: frozenset[str]) -> tuple[int, str]:
    length_bytes = _read(root / "proc/sys/abi/sve_default_vector_length")
    if "sve" in flags and length_bytes.isdecimal():
        return 8 * int(length_bytes), "SVE"
    return 128, "NEON"


def _caches(folder: Path) -> tuple[ReportedCache, ...]:
    found = (_cache(index) for index in folder.glob("index*"))
    return tuple(sorted(filter(None, found), key=lambda cache: cache.level))


def _cache(index: Path) -> ReportedCache | None:
    if _read(index / "type") == "Instruction":
        return None
    size = _read(index / "size")
    try:
        return ReportedCache(
            level=int(_read(index / "level")),
            size_bytes=int(size.rstrip("KMG")) * _SIZE_FACTORS.get(size[-1], 1),
            line_bytes=int(_read(index / "coherency_line_size") or 0) or None,
            shared_by=int("0" + _read(index / "shared_cpu_map").replace(",", ""), 16).bit_count()
            or None,
        )
    except ValueError:
        return None


def _read(path: Path) -> str:
    return procfs.read(str(path)).decode().strip()
