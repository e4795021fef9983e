"""Gives functions that share a module and a name just enough more to tell their rows apart."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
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


def _first_difference(sequences: Sequence[Sequence[str]]) -> Sequence[str]:
    """What each has at the first place where they differ; empty past its end."""
    places = zip_longest(*sequences, fillvalue="")
    return next((it for it in places if len(set(it)) > 1), [""] * len(sequences))


def _last_differing(opening: str, functions: Sequence[Function]) -> Sequence[str]:
    return _first_difference([list(_bracketed(it.full_name, opening))[::-1] for it in functions])


def _differing_words(functions: Sequence[Function]) -> list[str]:
    """For arguments too long to show: the first word of each that not all have there."""
    words = [
        [word.rpartition("::")[2] for word in _WORDS.findall(it.full_name)] for it in functions
    ]
    return [f"<…{word}…>" if word else "" for word in _first_difference(words)]


def _files(functions: Sequence[Function]) -> list[str]:
    return [f" ({PurePosixPath(it.file).name})" if it.file else "" for it in functions]


def _numbers(functions: Sequence[Function]) -> list[str]:
    order = sorted(range(len(functions)), key=lambda index: functions[index].ranges)
    numbers = {index: number for number, index in enumerate(order, 1)}
    return [f" #{numbers[index]}" for index in range(len(functions))]


_WAYS: tuple[Callable[[Sequence[Function]], Sequence[str]], ...] = (
    partial(_last_differing, "<"),
    partial(_last_differing, "("),
    _differing_words,
    _files,
    _numbers,
)
