"""Lets the helper of a `profile()` block sample the block's Python children in spite of Yama.

The helper is not their ancestor, and a permission is not inherited, so each gives its own.
"""

import ctypes
import functools
import os

_PR_SET_PTRACER = 0x59616D61


def allow_tracer(variable: str) -> None:
    pid = os.environ.get(variable, "")
    if pid.isdecimal():
        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(int(pid)), 0, 0, 0)


@functools.lru_cache(maxsize=None)
def allow_tracer_in_forks(variable: str) -> None:
    """Once for the life of the process: the hook does nothing without the variable."""
    os.register_at_fork(after_in_child=functools.partial(allow_tracer, variable))
