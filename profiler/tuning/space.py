"""The design space: parameters, their values, and the point that others are compared with."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.tuning import RESERVED_NAMES, Choices, Value, parse_value

MOST_VALUES = 100_000
NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_RANGE = re.compile(r"(-?\d{1,18})\.\.(-?\d{1,18})(?::(x?)(\d{1,18}))?", re.ASCII)


@dataclass(frozen=True)
class Space:
    """`default` and `earlier_best` are measured first, and need not lie among the `values`."""

    values: Mapping[str, Sequence[Value]]
    default: Choices
    earlier_best: Sequence[Choices] = ()

    @property
    def size(self) -> int:
        grid = math.prod(map(len, self.values.values()))
        return grid + sum(not self.is_on_grid(choices) for choices in self.first_points)

    @property
    def first_points(self) -> list[Choices]:
        return [self.default, *(each for each in self.earlier_best if each != self.default)]

    def is_on_grid(self, choices: Choices) -> bool:
        return all(choices.get(name) in values for name, values in self.values.items())

    def grid(self) -> Iterator[Choices]:
        for combination in itertools.product(*self.values.values()):
            yield dict(zip(self.values, combination, strict=True))


def parse_params(texts: Sequence[str]) -> dict[str, tuple[Value, ...]]:
    """From NAME=A,B,C, where an item may be a range and `\\,` is a comma within a value."""
    params = {}
    for name, listing in _assignments(texts, "--param", "TILE=8,16,32").items():
        items = (item.replace("\\,", ",").strip() for item in re.split(r"(?<!\\),", listing))
        values = (value for item in items for value in _expand(name, item))
        # Keyed by spelling, since 1 and 1.0 are different arguments.
        spelled = {str(value): value for value in itertools.islice(values, MOST_VALUES + 1)}
        if len(spelled) > MOST_VALUES:
            raise UserError(f"--param {name} has over {MOST_VALUES:,} values; use a larger step")
        if not listing.strip():
            raise UserError(f"--param {name} has no values; list them, as in {name}=8,16,32")
        params[name] = tuple(spelled.values())
    return params


def parse_default(texts: Sequence[str], usual: Choices) -> Choices:
    """`usual`, with the values of --default NAME=VALUE in place of its own."""
    given = _assignments(texts, "--default", "TILE=16")
    for name in given.keys() - usual.keys():
        raise UserError(f"--default {name} names no parameter; there are {', '.join(usual)}")
    return {**usual, **{name: parse_value(text) for name, text in given.items()}}


def _assignments(texts: Sequence[str], option: str, example: str) -> dict[str, str]:
    assignments = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or not re.fullmatch(NAME, name):
            raise UserError(f"cannot read {option} {text!r}; write it like {option} {example}")
        if name in assignments:
            raise UserError(f"{option} {name} is given twice; give it once")
        if name in RESERVED_NAMES:
            raise UserError(f"the exports have a column {name!r}; call the parameter otherwise")
        assignments[name] = value
    return assignments


def _expand(name: str, item: str) -> Iterator[Value]:
    if not (match := _RANGE.fullmatch(item)):
        yield parse_value(item)
        return
    value, last, multiply, step = int(match[1]), int(match[2]), match[3], int(match[4] or 1)
    if value > last or step < 1 or (multiply and (step < 2 or value < 1)):
        raise UserError(
            f"--param {name}: the range {item} does not rise; write it like 1..8, 8..64:8 "
            "or 8..256:x2"
        )
    while value <= last:
        yield value
        value = value * step if multiply else value + step
