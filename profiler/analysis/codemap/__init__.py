"""Places a recording's frames in functions and loops, and keeps what reports show of them."""

from profile_codelet.profiler.analysis.codemap.mapping import map_code

__all__ = ["map_code"]
