"""A bound with its reason, and the figures as a reason shows them."""

from typing import NamedTuple

from profile_codelet.profiler.model.work import Bound

NAMES: dict[Bound, str] = {
    "core": "the core",
    "dependency": "a dependency",
    "branches": "branches",
    "calls": "calls",
    "cache": "a cache",
    "memory": "memory bandwidth",
    "memory_latency": "memory latency",
    "page_faults": "page faults",
}


class Verdict(NamedTuple):
    bound: Bound | None
    reason: str


def unknown(because: str) -> Verdict:
    return Verdict(None, f"Unknown, because {because}.")


def figure(number: float) -> str:
    """Two digits are all that these measurements have."""
    return f"{number:,.0f}" if number >= 9.95 else f"{number:.2g}" if number >= 0.01 else "0"


def counted(number: float, noun: str, plural: str = "") -> str:
    text = figure(number)
    return f"{text} {noun if text == '1' else plural or noun + 's'}"


def size(size_bytes: float) -> str:
    for shift, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size_bytes >= 1 << shift:
            return f"{figure(size_bytes / (1 << shift))} {unit}"
    return f"{size_bytes:.0f} bytes"
