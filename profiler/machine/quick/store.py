"""Keeps quick probes, one file for each kind of CPU and number of threads."""

from pathlib import Path

import msgspec

from profile_codelet.profiler.machine.store import cpu_digest
from profile_codelet.profiler.model.ceilings import Ceilings
from profile_codelet.profiler.system.affinity import usable_cores
from profile_codelet.profiler.system.cache import cache_path, write_to_cache
from profile_codelet.profiler.system.cpu import describe_cpu

FORMAT_VERSION = 1
_FOLDER = "quick-probes"


class _KeptQuickProbe(msgspec.Struct):
    version: int
    ceilings: Ceilings


def save_quick_probe(ceilings: Ceilings) -> Path:
    """Raises OSError where the cache folder can't be written."""
    # Two threads get less from one core's two CPUs than from two cores.
    cores = min(ceilings.threads, len(usable_cores()))
    name = f"{_prefix()}-{ceilings.threads}-on-{cores}.json"
    data = msgspec.json.encode(_KeptQuickProbe(FORMAT_VERSION, ceilings))
    return write_to_cache(f"{_FOLDER}/{name}", data)


def load_quick_probes() -> dict[int, Ceilings]:
    """This CPU's, by threads. Damaged ones are passed over, as they can be measured again."""
    try:
        paths = sorted(cache_path(_FOLDER).glob(f"{_prefix()}-*.json"))
    except OSError:
        return {}
    found: dict[int, Ceilings] = {}
    for path in paths:
        if ceilings := _read(path):
            threads = ceilings.threads
            if threads not in found or path.stem.endswith(f"-{min(threads, len(usable_cores()))}"):
                found[threads] = ceilings
    return found


def _prefix() -> str:
    """Releases that share a home folder must not overwrite one another's files."""
    return f"v{FORMAT_VERSION}-{cpu_digest(describe_cpu())}"


def _read(path: Path) -> Ceilings | None:
    try:
        kept = msgspec.json.decode(path.read_bytes(), type=_KeptQuickProbe)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return kept.ceilings if kept.version == FORMAT_VERSION and kept.ceilings.is_sound else None
