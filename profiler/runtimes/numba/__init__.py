"""Finds the code that Numba compiled in a sampled process, and gives it names and lines."""

from profile_codelet.profiler.runtimes.numba.capture import JitCapture
from profile_codelet.profiler.runtimes.numba.objects import JitObject

__all__ = ["JitCapture", "JitObject"]
