"""Finds the DO loops and the array statements of Fortran, in free and in fixed form."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from profile_codelet.profiler.binary.outline.statements import (
    MOST_UNROLLED_TRIPS,
    Directive,
    LoopStatement,
    Outline,
)

_STRING_OR_COMMENT = re.compile(r"""'[^']*(?:'|(?=&\s*$))|"[^"]*(?:"|(?=&\s*$))|!.*""")
_FREE_DIRECTIVE = re.compile(r"\s*!\$omp&?")
_FIXED_DIRECTIVE = re.compile(r"[!c*]\$omp")
_FIXED_COLUMNS = 72
_LABEL = re.compile(r"\s*(\d{1,5})\b")
# These match statements without blanks, which mean nothing in fixed form.
_DO = re.compile(r"(?:\w+:)?do(\d{0,5}),?(?:$|(?:while|concurrent)\(.*\)$|\w+=(?P<bounds>.*,.*))")
_END_DO = re.compile(r"enddo\w*$")
_LITERAL_BOUNDS = re.compile(r"(-?\d{1,9}),(-?\d{1,9})$")
_INNERMOST_BRACKETS = re.compile(r"\([^()]*\)")
_ON_ARRAYS = re.compile(
    r"\([^=]*:|^(?:where|forall)\(|^(?:\w+%)*\w+=[^(]*$|^(?:read|write|print)\b"
    r"|\b(?:sum|product|m(?:in|ax)(?:val|loc)|dot_product|matmul|any|all|count|norm2|transpose)\("
)


@dataclass
class _Statement:
    first: int
    last: int
    text: str
    is_directive: bool


def fortran_outline(text: str, is_fixed_form: bool) -> Outline | None:
    """None if the loops don't all end, as conditions of the preprocessor can cause."""
    loops: list[LoopStatement] = []
    opened: list[tuple[int | None, LoopStatement]] = []  # With the label that ends each.
    arrays: dict[int, range] = {}
    directive = None
    for statement in _statements(text.lower().split("\n"), is_fixed_form):
        if statement.is_directive:
            directive = Directive.read(statement.first, statement.text)
            continue
        lines = range(statement.first, statement.last + 1)
        label = _LABEL.match(statement.text)
        for code in "".join(statement.text[label.end() if label else 0 :].split()).split(";"):
            if (do := _DO.match(code)) and _has_two_bounds(do["bounds"]):
                parent = opened[-1][1] if opened else None
                is_short = _is_short(do["bounds"] or "")
                loops.append(LoopStatement(lines[0], lines[-1], lines, parent, directive, is_short))
                opened.append((int(do[1]) if do[1] else None, loops[-1]))
            elif _END_DO.match(code):
                if not opened:
                    return None
                opened.pop()[1].last = statement.last
            elif _ON_ARRAYS.search(code):
                arrays.update(dict.fromkeys(lines, lines))
            directive = None
        while label and opened and opened[-1][0] == int(label[1]):
            opened.pop()[1].last = statement.last
    return None if opened else Outline(loops, is_fortran=True, array_statements=arrays)


def _has_two_bounds(bounds: str | None) -> bool:
    """`dose = f(a, b)` is an assignment."""
    count = 1
    while bounds and count:
        bounds, count = _INNERMOST_BRACKETS.subn("", bounds)
    return bounds is None or "," in bounds


def _is_short(bounds: str) -> bool:
    found = _LITERAL_BOUNDS.match(bounds)
    return bool(found and int(found[2]) - int(found[1]) < MOST_UNROLLED_TRIPS)


def _statements(lines: list[str], is_fixed_form: bool) -> Iterator[_Statement]:
    """With their continuation lines, and without comments and strings."""
    statement, goes_on = None, False
    for number, line in enumerate(lines, 1):
        sentinel = (_FIXED_DIRECTIVE if is_fixed_form else _FREE_DIRECTIVE).match(line)
        if sentinel:
            line = " " * sentinel.end() + line[sentinel.end() :]
        elif line.startswith(("c", "*", "#") if is_fixed_form else "#"):
            continue
        if is_fixed_form:
            line = re.sub(r"^(\d*) *\t([1-9]?)", lambda it: f"{it[1]:5}{it[2]:1}", line)
            continues = not line[:5].strip() and line[5:6] not in ("", " ", "0")
            line = f"{line[:5]} {line[6:_FIXED_COLUMNS]}"
        else:
            continues = goes_on
        if not (code := _STRING_OR_COMMENT.sub("", line).strip()):
            continue
        goes_on = code.endswith("&")
        if statement and continues:
            statement.last, statement.text = number, f"{statement.text} {code.strip('&')}"
            continue
        if statement:
            yield statement
        statement = _Statement(number, number, code.strip("&"), bool(sentinel))
    if statement:
        yield statement
