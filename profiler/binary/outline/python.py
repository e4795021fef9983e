"""Finds the function of Python that a line belongs to."""

import re

_DEFINITION = re.compile(r"\s*def\s+(\w+)")


def enclosing_function(text: str, line: int) -> str | None:
    """By indentation, so that the file need not be of this interpreter's version."""
    least = None
    for code in reversed(text.split("\n")[:line]):
        # A closing bracket may end a `def` of several lines, at that one's indentation.
        if not code.strip() or code.lstrip().startswith(("#", ")")):
            continue
        indentation = len(code) - len(code.lstrip())
        if least is None or indentation < least:
            least = indentation
            if found := _DEFINITION.match(code):
                return found[1]
    return None
