"""Keeps `cache=True` functions away from the user's cache, whose code has no lines.

An entry of ours outlives the recording only as the double of one of the user's, and lapses with
it. So clearing the cache, the usual cure for a stale callee, works under the profiler too.
"""

from __future__ import annotations

import copy
import hashlib
import os
from contextlib import contextmanager, suppress
from typing import Any, Callable, Iterator

from . import replaced

_FORMAT_VERSION = 1
_FIELDS = ("_cache_path", "_index_name", "_index_path", "_source_stamp", "_load_index")


@contextmanager
def diverted(
    lasting_folder: str, scratch_folder: str, missed: Callable[[], None]
) -> Iterator[None]:
    """`missed` is called when a function must be compiled though the user's cache has it."""
    from numba.core.caching import IndexDataCacheFile

    trial = IndexDataCacheFile(cache_path=scratch_folder, filename_base="", source_stamp=None)
    for field in _FIELDS:
        getattr(trial, field)

    def double(file: Any, key: Any) -> tuple[Any, bool]:
        entry = _users_entry(file, key)
        if entry is not None:
            with suppress(OSError):
                return _moved(file, lasting_folder, *entry), True
        return _moved(file, scratch_folder, file._index_path, 0), entry is not None

    def load(original: Any, file: Any, key: Any) -> Any:
        data, cached_by_user = None, False
        with suppress(Exception):  # An entry that can't be read is a miss.
            ours, cached_by_user = double(file, key)
            data = original(ours, key)
        if data is None and cached_by_user:
            missed()
        return data

    def save(original: Any, file: Any, key: Any, data: Any) -> None:
        with suppress(Exception):  # An entry that can't be written is compiled next time.
            ours = double(file, key)[0]
            original(ours, key, data)
            # Numba writes under the program's umask, which is not ours to change.
            for name in os.listdir(ours._cache_path):
                os.chmod(os.path.join(ours._cache_path, name), 0o600)

    def flush(original: Any, file: Any) -> None:
        flushed.add(file._index_path)
        with suppress(OSError):
            original(_moved(file, scratch_folder, file._index_path, 0))

    def _users_entry(file: Any, key: Any) -> tuple[str, int] | None:
        name = None if file._index_path in flushed else file._load_index().get(key)
        path = name and os.path.join(file._cache_path, name)
        return (path, os.stat(path).st_mtime_ns) if path and os.path.exists(path) else None

    flushed: set[str] = set()
    owner = IndexDataCacheFile
    with replaced(owner, "load", load), replaced(owner, "save", save):  # noqa: SIM117
        with replaced(owner, "flush", flush):
            yield


def _moved(file: Any, folder: str, identity: str, stamp: int) -> Any:
    if not folder:
        raise FileNotFoundError("no folder for the cache")
    moved = copy.copy(file)
    digest = hashlib.sha256(os.fsencode(os.path.abspath(identity))).hexdigest()[:24]
    moved._cache_path = os.path.join(folder, digest)
    moved._index_path = os.path.join(moved._cache_path, file._index_name)
    moved._source_stamp = (_FORMAT_VERSION, file._source_stamp, stamp)
    _make_private_folder(moved._cache_path)
    return moved


def _make_private_folder(path: str) -> None:
    """Its missing parents too, which `os.makedirs` would leave to the umask."""
    if not os.path.exists(path):
        _make_private_folder(os.path.dirname(os.path.abspath(path)))
        os.makedirs(path, mode=0o700, exist_ok=True)
        os.chmod(path, 0o700)
