"""Keeps the best parameters found for each CPU, codelet, implementation, ISA and shape.

Each entry is a file of its own, so that searches that run at once cannot lose each other's results.
"""

import hashlib
import json
import warnings
from collections.abc import Mapping
from pathlib import Path

from profile_codelet.codelets.protocol import Request
from profile_codelet.profiler.system.cache import cache_path, write_to_cache
from profile_codelet.profiler.system.cpu import cpu_key

FORMAT_VERSION = 1
ENTRY_LIMIT_BYTES = 1 << 16

Params = Mapping[str, int | float | str]


def remember(codelet_name: str, request: Request, params: Params) -> Path | None:
    """Store parameters for a planned request (`Plan.request`). None if they cannot be written."""
    key = _key(codelet_name, request)
    entry = {"version": FORMAT_VERSION, "key": key, "params": dict(params)}
    try:
        return write_to_cache(_name_of(key), json.dumps(entry, indent=1).encode())
    except OSError:
        return None


def recall(codelet_name: str, request: Request) -> Params:
    """The stored parameters for a request whose impl, ISA and shape are set; empty if unusable."""
    key = _key(codelet_name, request)
    path = cache_path(_name_of(key))
    try:
        with path.open("rb") as file:
            entry = json.loads(file.read(ENTRY_LIMIT_BYTES))
    except (OSError, ValueError, RecursionError):
        return {}
    match entry:
        case {"version": int(version)} if version > FORMAT_VERSION:
            warnings.warn(
                f"ignoring {path}: its format is version {version} and this program reads "
                f"{FORMAT_VERSION}; upgrade profile-codelet or tune again",
                stacklevel=2,
            )
        case {"version": 1, "key": stored_key, "params": dict(params)} if stored_key == key:
            return params
    return {}


def _key(codelet_name: str, request: Request) -> dict[str, object]:
    return {
        "cpu": cpu_key(),
        "codelet": codelet_name,
        "impl": request.impl,
        "isa": request.isa,
        "shape": request.shape and vars(request.shape),
    }


def _name_of(key: Mapping[str, object]) -> str:
    digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:24]
    return f"tuned/{digest}.json"
