"""Which source files are a library's, and which are this package's own."""

import os
import re
from functools import cache

PACKAGE_ROOT = os.path.realpath(__file__).rsplit(os.sep, 3)[0]
_PACKAGE_LAYERS = tuple(f"{PACKAGE_ROOT}/{layer}/" for layer in ("codelets", "profiler", "drivers"))

SYSTEM_FOLDERS = ("/usr/lib", "/lib", "/usr/bin/", "/bin/", "/usr/sbin/", "/sbin/")
"""Where the system's packages put their binaries."""

_LIBRARY_SOURCE = re.compile(
    r"""
    ^/usr/(local/|[\w.-]+-linux-\w+/)?include/ | /sysroot/usr/include/ | ^/opt/intel/
    | ^/usr/local/cuda[^/]*/ | /include/c\+\+/ | /lib(64)?/(gcc|gcc-cross|clang)/
    | /libstdc\+\+-v3/(include|libsupc\+\+)/
    | ^/rustc/ | ^/rust/deps/ | /rustlib/src/ | /\.cargo/registry/ | ^/usr/src/rustc-
    | /(site|dist)-packages/(numba|numpy|llvmlite)/ | /lib/python3\.\d+/[^/]+\.py$
    | ^/usr/(lib|share|local)/go[\d.-]*/ | /go/src/[a-z]+/.*\.(go|s)$ | /pkg/mod/
    | /share/julia/ | /\.julia/packages/ | ^[^/][^:]*\.jl$ | ^node:
    | <built-in>$ | ^<Cython>$
    """,
    re.VERBOSE,
)


@cache
def is_library_source(path: str) -> bool:
    """A system header, a language's standard library, or Numba's and NumPy's own Python."""
    return bool(_LIBRARY_SOURCE.search(path)) and not is_own_file(path)


@cache
def is_own_file(path: str) -> bool:
    """Part of this package, whose codelets count as the user's code wherever it is installed."""
    return os.path.isabs(path) and os.path.realpath(path).startswith(_PACKAGE_LAYERS)
