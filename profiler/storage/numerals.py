"""Numbers as people write them: with a decimal point or comma, thousands in groups, a unit."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

DecimalMark = Literal[".", ","]

UNIT_PATTERN = r"(?:[kmg]i?b?|b|bytes?|[nuµ]s|nsec|cycles?|cyc|clks?|clocks?)"
_QUANTITY = re.compile(rf"(.*\d)\s*({UNIT_PATTERN})", re.I)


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
    return not text[:1].isalpha() and bool(readings(text))


def split_unit(text: str) -> tuple[str, str]:
    """`4 KB` gives `4` and `KB`. Any other text stays whole, with an empty unit."""
    quantity = _QUANTITY.fullmatch(text)
    return (quantity[1], quantity[2]) if quantity and is_number(quantity[1]) else (text, "")


def decimal_mark_of(texts: Iterable[str]) -> DecimalMark | None:
    """The mark shown by numbers that read one way only; None if there are none, or both."""
    marks: set[DecimalMark] = set()
    for text in texts:
        if ("." in text or "," in text) and len(found := readings(text)) == 1:
            marks.update(found)
    return marks.pop() if len(marks) == 1 else None
