"""Numbers as people write them: with a decimal point or comma, and thousands in groups."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

DecimalMark = Literal[".", ","]


def _pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{grouping} '’])\d{{3}}(?:(?P=gap)\d{{3}})*"
    mantissa = rf"(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"[+-]?(?:{mantissa})(?:[eE][+-]?\d+)?", re.ASCII)


_PATTERNS: dict[DecimalMark, re.Pattern[str]] = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def readings(text: str) -> dict[DecimalMark, float]:
    """The value under each decimal mark that makes `text` a number; 1,234 has two values."""
    if not text.isascii():
        # NFKC would make 10² read as 102.
        if any(unicodedata.category(character) == "No" for character in text):
            return {}
        text = unicodedata.normalize("NFKC", text).replace("−", "-")
    found = {}
    for mark, pattern in _PATTERNS.items():
        if match := pattern.fullmatch(text):
            digits = text.replace(match["gap"], "") if match["gap"] else text
            found[mark] = float(digits.replace(",", "."))
    return found


def is_number(text: str) -> bool:
    return bool(readings(text))


def decimal_mark_of(texts: Iterable[str]) -> DecimalMark | None:
    """The mark shown by numbers that read one way only; None if there are none, or both."""
    marks: set[DecimalMark] = set()
    for text in texts:
        if ("." in text or "," in text) and len(found := readings(text)) == 1:
            marks.update(found)
    return marks.pop() if len(marks) == 1 else None
