"""Keeps the best parameters found for each CPU, codelet, implementation, ISA and shape.

Each entry is a file of its own, so that searches that run at once cannot lose each other's results.
"""

import contextlib
import hashlib
import json
import os
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path

from platformdirs import user_cache_path

from profile_codelet.codelets.host import cpu_name
from profile_codelet.codelets.protocol import Request

FORMAT_VERSION = 1
ENTRY_LIMIT_BYTES = 1 << 16

Params = Mapping[str, int | float | str]


def remember(codelet_name: str, request: Request, params: Params) -> Path | None:
    """Store parameters for a planned request (`Plan.request`). None if they cannot be written."""
    key = _key(codelet_name, request)
    path = _path_of(key)
    entry = {"version": FORMAT_VERSION, "key": key, "params": dict(params)}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=path.parent, suffix=".part")
    except OSError:
        return None
    try:
        with open(descriptor, "w") as file:
            json.dump(entry, file, indent=1)
        os.replace(draft, path)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        return None
    return path


def recall(codelet_name: str, request: Request) -> Params:
    """The stored parameters for a request whose impl, ISA and shape are set; empty if unusable."""
    key = _key(codelet_name, request)
    path = _path_of(key)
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
        "cpu": cpu_name(),
        "codelet": codelet_name,
        "impl": request.impl,
        "isa": request.isa,
        "shape": request.shape and vars(request.shape),
    }


def _path_of(key: Mapping[str, object]) -> Path:
    digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:24]
    return user_cache_path("profile-codelet") / "tuned" / f"{digest}.json"
