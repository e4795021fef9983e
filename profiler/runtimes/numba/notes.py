"""Tells the user what is missing from the picture of their JIT code, and how to get it."""

from collections.abc import Collection, Iterable, Iterator

from profile_codelet.profiler.model.text import first_few
from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent.symbols import parse_symbol
from profile_codelet.profiler.runtimes.numba.journals import Failure
from profile_codelet.profiler.runtimes.numba.names import origin_of
from profile_codelet.profiler.runtimes.numba.objects import JitFunction

_MOST_NAMES = 4
_LOST_WITH = {
    "lines": "loops may have no source lines",
    "calls": "a loop that Numba makes for a call may be shown at an earlier line",
    "events": "the Python part of compiling is shown as Python, and code is saved only at exit",
    "objects": "its code is read from outside, and may lack names and lines",
    "recompiled": "functions compiled before the block may have no source lines",
}
_START_WITH_AGENT = (
    "Start the program with `profile-codelet record -- COMMAND`, without Python's -I, -E or -S, "
    "and have wrappers add to PYTHONPATH rather than replace it."
)

NO_AGENT = f"ran without the profiler's Numba agent. {_START_WITH_AGENT}"
COMPILED_EARLIER = (
    "compiled before profiling began, and a second compilation gave other machine code, was "
    "turned off, or took too long for a function under 1% of the time. Define and call them inside "
    "a `with profile():` block, which may be an earlier one, or use `profile-codelet record`."
)
UNREADABLE = (
    "Numba's code is shown as anonymous: the system does not let the profiler read that process's "
    f"memory (see /proc/sys/kernel/yama/ptrace_scope). {_START_WITH_AGENT}"
)
ENDED_UNREAD = (
    "Some JIT code is shown as anonymous: its process ended before the code could be read. "
    f"{_START_WITH_AGENT}"
)


def lacks_lines(function: JitFunction) -> bool:
    """Numba's runtime has none to miss, and its own Python is no use to the user."""
    symbol = parse_symbol(function.symbol)
    return function.origin is None and symbol.is_users and symbol.role != "scheduler"


def missing_lines(functions: Iterable[JitFunction], cause: str) -> Iterator[str]:
    origins = map(origin_of, functions)
    names = sorted({origin.qualname for origin in origins if not origin.role.endswith("wrapper")})
    if names:
        yield f"No source lines for {first_few(names, _MOST_NAMES)}: {cause}"


def agent_failures(failures: Iterable[Failure]) -> Iterator[str]:
    for feature, reason, numba in {failure.feature: failure for failure in failures}.values():
        yield (
            f"The profiler does not fully work with Numba {numba} ({reason}): "
            f"{_LOST_WITH[feature]}. Upgrade profile-codelet, or use another release of Numba."
        )


def cache_misses(misses: Collection[float]) -> Iterator[str]:
    if misses:
        yield (
            f"Numba's cache holds no source lines, so {len(misses)} cached "
            f"function{'s were' if len(misses) > 1 else ' was'} compiled again, which adds to "
            "[JIT compile]. The next recording will reuse that work."
        )
