"""Julia's loop statements, by their indentation: `end` closes many things, and is an index too."""

import re

from profile_codelet.profiler.binary.outline.statements import LoopStatement, Outline

_COMMENT_OR_STRING = re.compile(
    r'#=.*?(?:=#|\Z)|#[^\n]*|""".*?(?:"""|\Z)|"(?:\\.|[^"\\\n])*"?', re.S
)
_OPENING = re.compile(r"\s*(?:[\w.]*@[\w.]+\s+(?:(?:ivdep|:\w+|\w+=\w+)\s+)*)*(for|while)\b([^;]*)")
_CLOSING = re.compile(r"\s*end\b")
_CLOSING_ON_ITS_LINE = re.compile(r"[\s;]end\s*$")
_FURTHER_RANGE = re.compile(r",\s*(?:\w+|\([\w, ]*\))(?:\s+in\s|\s*∈|\s*=(?!=))")


def julia_outline(text: str) -> Outline | None:
    """None if a loop has no `end` at its own indentation."""
    lines = _COMMENT_OR_STRING.sub(lambda it: "\n" * it[0].count("\n"), text).split("\n")
    loops: list[LoopStatement] = []
    unclosed: list[tuple[int, list[LoopStatement]]] = []
    brackets = 0
    for number, line in enumerate(lines, 1):
        indentation = len(line) - len(line.lstrip())
        is_in_brackets = brackets > 0  # A `for` there is a comprehension's.
        brackets += sum(map(line.count, "([")) - sum(map(line.count, ")]"))
        if is_in_brackets or not line.strip():
            continue
        if unclosed and indentation <= unclosed[-1][0]:
            if indentation < unclosed[-1][0] or not _CLOSING.match(line):
                return None
            for loop in unclosed.pop()[1]:
                loop.last = number
        elif opening := _OPENING.match(line):
            # `for j in columns, i in rows` is two loops.
            count = 1 + len(_FURTHER_RANGE.findall(opening[2])) * (opening[1] == "for")
            parent = unclosed[-1][1][-1] if unclosed else None
            for _ in range(count):
                parent = LoopStatement(number, number, range(number, number + 1), parent)
                loops.append(parent)
            if not _CLOSING_ON_ITS_LINE.search(line):
                unclosed.append((indentation, loops[-count:]))
    return None if unclosed else Outline(loops, branches_at_ends=True)
