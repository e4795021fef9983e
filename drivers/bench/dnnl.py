"""The part of oneDNN's C API (version 3) that a convolution needs, through ctypes.

Load it before NumPy. A process gets one libstdc++, the first asked for; NumPy asks for the
system's, and conda-forge's oneDNN needs the newer one beside it.
"""

import ctypes
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint, c_void_p
from pathlib import Path

from profile_codelet.drivers.bench.errors import PeerError

PATH_VARIABLE = "PROFILE_CODELET_ONEDNN"
LIBRARY_NAME = "libdnnl.so.3"

# Values from dnnl_types.h, which are fixed within a major version.
ARG_SRC, ARG_DST, ARG_WEIGHTS = 1, 17, 33
ARG_DIFF_SRC, ARG_DIFF_DST, ARG_DIFF_WEIGHTS = 129, 145, 161
FORMAT_ANY, FORMAT_PLAIN = 1, 5
FORWARD_TRAINING = 64
CONVOLUTION_DIRECT = 1
_CPU_ENGINE, _IN_ORDER_STREAM, _FLOAT32, _MAX_DIMS = 1, 1, 3, 12
_QUERY_IMPLEMENTATION, _QUERY_ARGUMENT_LAYOUT = 8, 255
_SEQUENTIAL_RUNTIME, _OPENMP_RUNTIME = 1, 2


class _Version(ctypes.Structure):
    _fields_ = (
        ("major", c_int),
        ("minor", c_int),
        ("patch", c_int),
        ("hash", c_char_p),
        ("cpu_runtime", c_uint),
    )


class _Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


def dims(*sizes: int) -> ctypes.Array[c_int64]:
    return (c_int64 * _MAX_DIMS)(*sizes)


def arguments(memories: Mapping[int, c_void_p]) -> ctypes.Array[_Argument]:
    return (_Argument * len(memories))(*(_Argument(*pair) for pair in memories.items()))


class DnnlLibrary:
    """A loaded oneDNN with a CPU engine and a stream, which last as long as the process."""

    def __init__(self, path: str) -> None:
        try:
            self._api = ctypes.CDLL(path)
            self._api.dnnl_version.restype = POINTER(_Version)
        except (OSError, AttributeError) as error:
            old_runtime = "libstdc++" in str(error)
            remedy = "put its libstdc++ in LD_PRELOAD" if old_runtime else f"name a {LIBRARY_NAME}"
            raise PeerError(f"cannot load oneDNN: {error}; {remedy}") from None
        version = self._api.dnnl_version().contents
        self.version = f"{version.major}.{version.minor}.{version.patch}"
        self._runtime: int = version.cpu_runtime
        if version.major != 3:
            raise PeerError(f"{path} is oneDNN {self.version}; install version 3")
        if self._runtime not in (_SEQUENTIAL_RUNTIME, _OPENMP_RUNTIME):
            raise PeerError(
                f"the thread count of {path} cannot be set; install oneDNN's OpenMP build"
            )
        self._api.dnnl_primitive_desc_query_md.restype = c_void_p
        self._api.dnnl_memory_desc_get_size.restype = c_size_t
        self.engine, self._stream = c_void_p(), c_void_p()
        self._call("engine_create", byref(self.engine), _CPU_ENGINE, c_size_t(0))
        self._call("stream_create", byref(self._stream), self.engine, _IN_ORDER_STREAM)

    def set_threads(self, count: int) -> None:
        """Applies to the primitives that the calling thread creates and runs from now on."""
        if self._runtime == _OPENMP_RUNTIME:
            # Looking it up through oneDNN's handle finds the OpenMP runtime that oneDNN uses.
            self._api.omp_set_num_threads(count)
        elif count > 1:
            raise PeerError("this oneDNN was built without threads; install its OpenMP build")

    def create(self, owner: ExitStack, kind: str, function: str, *values: object) -> c_void_p:
        """A new object of that kind, destroyed when `owner` closes."""
        handle = c_void_p()
        self._call(function, byref(handle), *values)
        owner.callback(self._call, f"{kind}_destroy", handle)
        return handle

    def layout(self, owner: ExitStack, sizes: Sequence[int], tag: int) -> c_void_p:
        values = (len(sizes), dims(*sizes), _FLOAT32, tag)
        return self.create(owner, "memory_desc", "memory_desc_create_with_tag", *values)

    def chosen_layout(self, descriptor: c_void_p, role: int) -> c_void_p:
        query = self._api.dnnl_primitive_desc_query_md
        return c_void_p(query(descriptor, _QUERY_ARGUMENT_LAYOUT, role))

    def size_bytes(self, layout: c_void_p) -> int:
        return int(self._api.dnnl_memory_desc_get_size(layout))

    def kernel_name(self, descriptor: c_void_p) -> str:
        name = c_char_p()
        self._call("primitive_desc_query", descriptor, _QUERY_IMPLEMENTATION, 0, byref(name))
        return (name.value or b"").decode()

    def execute(self, primitive: c_void_p, memories: ctypes.Array[_Argument]) -> None:
        self._call("primitive_execute", primitive, self._stream, len(memories), memories)
        self._call("stream_wait", self._stream)

    def _call(self, function: str, *values: object) -> None:
        if status := getattr(self._api, f"dnnl_{function}")(*values):
            raise PeerError(f"oneDNN's dnnl_{function} failed with status {status}")


def find_library(place: str | None = None) -> DnnlLibrary | None:
    """oneDNN from `place` or the environment variable, else from conda or the loader's path.

    A place is the library, its folder or its prefix. One that the user named must work.
    """
    if named := place or os.environ.get(PATH_VARIABLE):
        for path in _libraries_at(Path(named).expanduser()):
            return DnnlLibrary(path)
        raise PeerError(f"no {LIBRARY_NAME} at {named}; name the library, its folder or its prefix")
    if prefix := os.environ.get("CONDA_PREFIX"):
        for path in _libraries_at(Path(prefix)):
            return DnnlLibrary(path)
    try:
        ctypes.CDLL(LIBRARY_NAME)
    except OSError:
        return None
    return DnnlLibrary(LIBRARY_NAME)


def _libraries_at(place: Path) -> Iterator[str]:
    for path in (place, *(place / folder / LIBRARY_NAME for folder in (".", "lib", "lib64"))):
        if os.path.isfile(path):
            yield str(path.absolute())
