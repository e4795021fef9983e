"""What a column holds and in which unit, from its name or from the unit after a number."""

import re
from typing import Literal

from profile_codelet.profiler.model.machine import LatencyUnit

Role = Literal["size", "index", "offset", "stride", "latency", "other"]

# Tools that measure caches mean 1024 by K.
SIZE_UNITS = {"B": 1, "KB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30}

_SIZE_WORDS = {
    word: SIZE_UNITS[unit]
    for unit, words in {
        "B": "b byte bytes",
        "KB": "k kb kib ki kbytes kilobytes kibibytes",
        "MB": "m mb mib mi mbytes megabytes mebibytes",
        "GB": "g gb gib gi gbytes gigabytes gibibytes",
    }.items()
    for word in words.split()
}
_CYCLES: tuple[LatencyUnit, float] = ("cycles", 1.0)
_LATENCY_WORDS: dict[str, tuple[LatencyUnit, float]] = {
    **dict.fromkeys(("cycle", "cycles", "cyc", "clk", "clks", "clock", "clocks"), _CYCLES),
    **dict.fromkeys(("ns", "nsec", "nanosecond", "nanoseconds"), ("ns", 1.0)),
    **dict.fromkeys(("us", "μs", "usec", "microseconds"), ("ns", 1e3)),
}
_ROLE_WORDS: dict[Role, set[str]] = {
    "stride": {"stride"},
    "offset": {"offset", "address", "addr"},
    "latency": {"latency", "lat", "time", *_LATENCY_WORDS},
    "size": {"size", "working", "workingset", "ws", "wss", "footprint", "region", *_SIZE_WORDS},
    "index": {"index", "idx", "i", "access", "element", "step", "iteration"},
}
_OTHER_QUANTITIES = {"std", "stddev", "stdev", "deviation", "error", "bandwidth", "ghz", "mhz"}


def words_of(name: str) -> list[str]:
    """`sizeKiB`, `size_KiB` and `Size (KiB)` all give size and kib."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+", spaced.casefold())


def role_of(name: str) -> Role | None:
    words = set(words_of(name))
    if words & _OTHER_QUANTITIES or re.search(r"b(/|_per_|p)s", name, re.I):
        return "other"
    return next((role for role, known in _ROLE_WORDS.items() if words & known), None)


def size_factor(text: str) -> int | None:
    return next((_SIZE_WORDS[word] for word in words_of(text) if word in _SIZE_WORDS), None)


def latency_unit(text: str) -> tuple[LatencyUnit, float] | None:
    """The unit, and the factor that brings a number to it."""
    return next((_LATENCY_WORDS[word] for word in words_of(text) if word in _LATENCY_WORDS), None)
