"""How the first release named its cache files, so as to give stored ones to the CPU at hand.

A deliberate copy: should the product's naming drift, users' files would no longer be found.
"""

import hashlib
import json
import os
import platform
import zlib
from pathlib import Path

ARM_CORES = {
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
MODEL_KEYS = ("cpu family", "model", "CPU implementer", "CPU part")


def digest(key, digits):
    return hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:digits]


def probe_name(cpu):
    sizes = [cache["size_bytes"] for cache in cpu["caches"]]
    identity = cpu["name"], cpu["architecture"], cpu["signature"], cpu["vector_bits"], sizes
    return f"machine-{zlib.crc32(repr(identity).encode()):08x}.json"


def tuning_cpu():
    """This CPU in the keys of tuned parameters and journals."""
    info = _cpuinfo()
    parts = (info[key] for key in ("model name", *MODEL_KEYS) if key in info)
    return " ".join([platform.machine(), *parts])


def probed_cpu():
    """This CPU, as far as it names a probe."""
    info = {key: " ".join(value.split()) for key, value in _cpuinfo().items()}
    core = ARM_CORES.get((info.get("CPU implementer"), info.get("CPU part")))
    return {
        "name": core or info.get("model name") or f"{platform.machine()} CPU",
        "architecture": platform.machine(),
        "signature": " ".join(info[key] for key in ("vendor_id", *MODEL_KEYS) if key in info),
        "vector_bits": _vector_bits(info.get("flags", info.get("Features", "")).split()),
        "caches": sorted(_caches(), key=lambda cache: cache["level"]),
    }


def _cpuinfo():
    lines = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
    return {key.strip(): value.strip() for key, _, value in (it.partition(":") for it in lines)}


def _vector_bits(flags):
    sve_bytes = Path("/proc/sys/abi/sve_default_vector_length")
    if "sve" in flags and sve_bytes.exists():
        return 8 * int(sve_bytes.read_text())
    return 512 if "avx512f" in flags else 256 if "avx" in flags else 128


def _caches():
    folder = Path(f"/sys/devices/system/cpu/cpu{min(os.sched_getaffinity(0))}/cache")
    for index in folder.glob("index*"):
        if (index / "size").exists() and (index / "type").read_text().strip() != "Instruction":
            size = (index / "size").read_text().strip()
            size_bytes = int(size.rstrip("KMG")) << {"K": 10, "M": 20, "G": 30}.get(size[-1], 0)
            yield {"level": int((index / "level").read_text()), "size_bytes": size_bytes}
