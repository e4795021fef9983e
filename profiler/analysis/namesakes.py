"""Gives functions that share a module and a name just enough more to tell their rows apart."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from profile_codelet.profiler.analysis.tree import Node
from profile_codelet.profiler.model.code import Function

_LONGEST_ADDITION = 60
_WORDS = re.compile(r"[\w:$.]+(?: (?:int|long|char|short|double))*[*&]*")


def tell_apart(forest: Sequence[Node]) -> None:
    namesakes: dict[tuple[str, str], list[Node]] = defaultdict(list)
    for root in forest:
        namesakes[root.module, root.function.name].append(root)
    for roots in namesakes.values():
        if len(roots) > 1 and all(root.function.ranges for root in roots):
            names = _distinct_names([root.function for root in roots])
            for root, name in zip(roots, names, strict=True):
                root.function = replace(root.function, name=name)


def _distinct_names(functions: Sequence[Function]) -> list[str]:
    """Each way is tried on those that the ways before it left alike."""
    names = [function.name for function in functions]
    for way in _WAYS:
        alike: dict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(names):
            alike[name].append(index)
        for indices in (it for it in alike.values() if len(it) > 1):
            additions = way([functions[index] for index in indices])
            if len(set(additions)) > 1 and max(map(len, additions)) <= _LONGEST_ADDITION:
                for index, addition in zip(indices, additions, strict=True):
                    names[index] += addition
    return names


def _bracketed(text: str, opening: str) -> Iterator[str]:
    """The outermost pairs of brackets of one kind, with their content."""
    depth = start = 0
    text = re.sub(r"operator(\(\)|[<>=-]+)|->|\(anonymous namespace\)", "", text)
    for index, character in enumerate(text):
        if character in "<(":
            start, depth = start if depth else index, depth + 1
        elif character in ">)" and depth:
            depth -= 1
            if not depth and text[start] == opening:
                yield text[start : index + 1]


def _last_differing(opening: str) -> Callable[[Sequence[Function]], list[str]]:
    def additions(functions: Sequence[Function]) -> list[str]:
        pairs = [list(_bracketed(it.full_name, opening))[::-1] for it in functions]
        for place in range(max(map(len, pairs))):
            found = [each[place] if place < len(each) else "" for each in pairs]
            if len(set(found)) > 1:
                return found
        return [""] * len(functions)

    return additions


def _differing_words(functions: Sequence[Function]) -> list[str]:
    """For arguments too long to show: the first word of each that not all have there."""
    words = [_WORDS.findall(function.full_name) for function in functions]
    for place in range(max(map(len, words))):
        found = [each[place].rpartition("::")[2] if place < len(each) else "" for each in words]
        if len(set(found)) > 1:
            return [f"<…{word}…>" if word else "" for word in found]
    return [""] * len(functions)


def _files(functions: Sequence[Function]) -> list[str]:
    return [f" ({PurePosixPath(it.file).name})" if it.file else "" for it in functions]


def _numbers(functions: Sequence[Function]) -> list[str]:
    order = sorted(range(len(functions)), key=lambda index: functions[index].ranges)
    numbers = {index: number for number, index in enumerate(order, 1)}
    return [f" #{numbers[index]}" for index in range(len(functions))]


_WAYS = (_last_differing("<"), _last_differing("("), _differing_words, _files, _numbers)
