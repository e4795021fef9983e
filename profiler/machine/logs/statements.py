"""What a log says in words: its device, clock, caches and strides."""

import re

from profile_codelet.profiler.machine.logs.units import size_factor
from profile_codelet.profiler.model.latency import LatencyOrigin
from profile_codelet.profiler.model.machine import ReportedCache

_IS = r"[\s:=,;\"]{1,40}"
_NUMBER = r"(\d{1,9}(?:[.,]\d{1,9})?)"
_DEVICE = re.compile(
    r"^[ \"#]{0,9}(?:device|gpu|cpu|model name)\s{0,40}:([^\n\t;,\"]{1,80})", re.I | re.M
)
_CLOCK = re.compile(rf"\b(?:sm|cpu|core) (?:clock|frequency){_IS}{_NUMBER} ?([mg])hz", re.I)
_CACHE = re.compile(rf"\bL([1-4])d?(?: cache)?(?: size)?{_IS}{_NUMBER} ?([kmg]i?b)\b", re.I)
_STRIDE = re.compile(rf"\bstride(?: size)?{_IS}(\d{{1,9}})(?:{_IS})?([a-z]*)(.{{0,40}})", re.I)
_BYTES = re.compile(r"(\bof\W*)?(\d{1,9})\W*(?:bytes?|b)\b(\W*(?:each|per))?", re.I)
_LMBENCH = re.compile(r'^[ \t]{0,40}"{0,3}stride=\d+[",;\t ]{0,40}$', re.I | re.M)


def stated_origin(text: str, source: str) -> LatencyOrigin:
    device, clock = _DEVICE.search(text), _CLOCK.search(text)
    caches = {
        int(level): round(_number(size) * (size_factor(unit) or 1))
        for level, size, unit in _CACHE.findall(text)
    }
    clock_ghz = _number(clock[1]) / (1000 if clock[2] in "mM" else 1) if clock else 0.0
    return LatencyOrigin(
        name=device[1].strip() if device else source,
        # 2,932 MHz would read as three megahertz.
        clock_ghz=(clock_ghz * 1000 if clock_ghz < 0.01 else clock_ghz) or None,
        caches=tuple(ReportedCache(*cache) for cache in sorted(caches.items())),
    )


def is_lmbench(text: str) -> bool:
    """lat_mem_rd opens each curve with a line `"stride=128`, and prints MB and ns."""
    return bool(_LMBENCH.search(text))


def stated_strides(text: str) -> list[tuple[int, int]]:
    """Line numbers and bytes. A stride in elements of an unknown size is left out."""
    strides = ((number, _stride_bytes(line)) for number, line in enumerate(text.split("\n"), 1))
    return [(number, stride) for number, stride in strides if stride]


def _stride_bytes(line: str) -> int | None:
    if not (stride := _STRIDE.search(line)):
        return None
    count, word, rest = int(stride[1]), stride[2], stride[3]
    if not word.lower().startswith(("elem", "word", "int", "float", "item")):
        return count * (size_factor(word) or 1)
    if not (size := _BYTES.search(rest)):
        return None
    return int(size[2]) * (count if size[1] or size[3] else 1)


def _number(text: str) -> float:
    return float(text.replace(",", "."))
