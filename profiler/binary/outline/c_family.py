"""Finds the loop statements of C and C++ by their keywords and brackets, without a preprocessor."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from profile_codelet.profiler.binary.outline.statements import (
    MOST_UNROLLED_TRIPS,
    Directive,
    LoopStatement,
    Outline,
)

_COMMENT = r"//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)"
_TOKEN = re.compile(
    rf"""
    (?P<skipped>{_COMMENT}
        | R"(?P<tag>[^\s()\\]{{0,16}})\(.*?(?:\)(?P=tag)"|\Z)
        | "(?:\\.|[^"\\\n])*"? | (?<!\w)[LuU]?8?'(?:\\.|[^'\\\n])*'?)
    | ^[ \t]*\#(?P<directive>(?:\\\n|"(?:\\.|[^"\\\n])*"|{_COMMENT}|[^\n])*)
    | [(){{}};] | \b(?:for|while|do|if|else|switch|try|catch)\b
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_OPENMP = re.compile(r"\s*pragma\s+omp\b")
_LITERAL_BOUND = re.compile(r"[^;]*=\s*\d+\s*;\s*\w+\s*(?:<=?|!=)\s*(\d{1,4})[uU]?\s*;")
_OPENING = {")": "(", "}": "{"}


class _Token(NamedTuple):
    text: str
    line: int
    offset: int
    directive: Directive | None  # One that stands before it.


def c_outline(text: str) -> Outline | None:
    """None if the brackets don't pair up, as macros and conditions can cause."""
    try:
        return Outline(list(_Parser(text).loops()))
    except (LookupError, RecursionError):
        return None


def _tokens(text: str) -> list[_Token]:
    line, counted, directive = 1, 0, None
    branches: list[int] = []  # The number of tokens before each open `#if`.
    tokens: list[_Token] = []
    for found in _TOKEN.finditer(text):
        if found["skipped"]:
            continue
        line += text.count("\n", counted, found.start())
        counted = found.start()
        if (command := found["directive"]) is None:
            tokens.append(_Token(found[0], line, counted, directive))
            directive = None
        elif openmp := _OPENMP.match(command):
            directive = Directive.read(line, command[openmp.end() :]) or directive
        elif command.lstrip().startswith("line"):
            raise LookupError("the compiler numbered the lines differently")
        elif command.lstrip().startswith("if"):
            branches.append(len(tokens))
        elif command.lstrip().startswith("el") and not _is_balanced(tokens[branches[-1] :]):
            # Both branches open the same block, so only one of them can count.
            del tokens[branches[-1] :]
        elif command.lstrip().startswith("endif"):
            branches.pop()
    return tokens


def _is_balanced(tokens: list[_Token]) -> bool:
    return sum((it.text in ("(", "{")) - (it.text in _OPENING) for it in tokens) == 0


class _Parser:
    """Positions are indices of tokens. Text that can't be followed raises a LookupError."""

    def __init__(self, text: str) -> None:
        self._text, self._tokens = text, _tokens(text)
        self._closing: dict[int, int] = {}
        opened: list[int] = []
        for index, token in enumerate(self._tokens):
            if token.text in ("(", "{"):
                opened.append(index)
            elif token.text in _OPENING:
                if self._tokens[opened[-1]].text != _OPENING[token.text]:
                    raise LookupError("brackets of two kinds")
                self._closing[opened.pop()] = index
        if opened:
            raise LookupError("an open bracket")

    def loops(self) -> Iterator[LoopStatement]:
        tokens = self._tokens
        around: list[tuple[int, LoopStatement]] = []
        closing_whiles = set()
        for index, token in enumerate(tokens):
            if token.text not in ("for", "while", "do") or index in closing_whiles:
                continue
            end, keyword = self._end(index), index
            if token.text == "do":
                closing_whiles.add(keyword := self._end(index + 1) + 1)
            closed = tokens[self._closing[keyword + 1]]
            condition = self._text[tokens[keyword + 1].offset + 1 : closed.offset]
            if condition.strip() in ("0", "false"):
                continue
            while around and around[-1][0] < index:
                around.pop()
            bound = _LITERAL_BOUND.match(condition)
            loop = LoopStatement(
                token.line,
                tokens[end].line,
                range(tokens[keyword].line, closed.line + 1),
                around[-1][1] if around else None,
                token.directive,
                is_short=bool(bound and int(bound[1]) <= MOST_UNROLLED_TRIPS),
            )
            around.append((end, loop))
            yield loop

    def _end(self, start: int) -> int:
        """The last token of the statement that begins there."""
        word = self._tokens[start].text
        if word == "{":
            return self._closing[start]
        if word in ("for", "while", "switch"):
            return self._end(self._closing[start + 1] + 1)
        if word == "do":
            return self._closing[self._end(start + 1) + 2] + 1
        if word in ("if", "try"):
            return self._end_of_branches(start)
        # A macro that stands for a statement may lack the semicolon.
        index = start
        while self._tokens[index].text not in (";", "}"):
            if index > start and self._tokens[index - 1].text == ")" and self._is_block(index):
                return self._closing[index]
            index = self._closing.get(index, index) + 1
        return index

    def _end_of_branches(self, start: int) -> int:
        while True:
            has_condition = self._tokens[start].text in ("if", "catch")
            end = self._end(self._closing[start + 1] + 1 if has_condition else start + 1)
            following = [token.text for token in self._tokens[end + 1 : end + 3]]
            if self._tokens[start].text == "else" or following[:1] not in (["else"], ["catch"]):
                return end
            start = end + 2 if following == ["else", "if"] else end + 1

    def _is_block(self, index: int) -> bool:
        """After `FOR_EACH(item)`. A lambda's body or an initialiser has a semicolon after it."""
        if self._tokens[index].text != "{":
            return False
        return self._tokens[self._closing[index] + 1].text != ";"
