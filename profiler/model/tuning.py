"""The points of a design space, as they were measured."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Value = int | float | str | bool  # To msgspec, a kernel's switch is no int.
Choices = Mapping[str, Value]
Metrics = Mapping[str, float]

OK = "ok"
PROCESS_METRICS = ("seconds", "cpu_seconds", "peak_memory_bytes")
EXPORT_SCHEMA = 1
# The CSV export's own columns: these, the choices, the status, the metrics, the detail.
LEADING_COLUMNS = ("point_uid", "default", "pareto")
RESERVED_NAMES = (*LEADING_COLUMNS, "status", "detail")
# Collective Knowledge's groups and the prefixes of its flat keys.
CK_DEFAULT, CK_EXPLORED, CK_FRONT = "0", "1", "2"
CK_CHOICE, CK_METRIC = "##choices#", "##characteristics#"


def parse_value(text: str) -> Value:
    """A number only if it prints as it was typed: a program must get 010 and 1e3 unchanged."""
    for kind in (int, float):
        try:
            number = kind(text)
        except ValueError:
            continue
        if str(number) == text and abs(number) < 2**63:
            return number
    return text


def uid_of(values: Mapping[str, object]) -> str:
    """Sixteen hexadecimal digits, as in Collective Knowledge, whatever the order of the names."""
    return hashlib.sha256(json.dumps(dict(values), sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Objective:
    metric: str
    maximize: bool = False

    def cost(self, metrics: Metrics) -> float:
        """Less is better."""
        return -metrics[self.metric] if self.maximize else metrics[self.metric]

    def __str__(self) -> str:
        return f"{'most' if self.maximize else 'least'} {self.metric}"


@dataclass(frozen=True)
class Point:
    """`metrics` are the medians of `samples`. For a failed point `detail` tells what happened.

    `ck_entry` is the entry that a point was read from, kept so that it can be written unchanged.
    """

    choices: Choices
    metrics: Metrics = field(default_factory=dict)
    status: str = OK
    pareto: bool = False
    default: bool = False
    uid: str = ""
    detail: str = ""
    samples: Mapping[str, Sequence[float]] = field(default_factory=dict)
    ck_entry: Mapping[str, object] | None = None

    def can_compete(self, objectives: Sequence[Objective]) -> bool:
        return self.status == OK and all(each.metric in self.metrics for each in objectives)


@dataclass(frozen=True)
class Confirmation:
    """The search's winner, measured again beside the default.

    `change` leads from the default to the winner: in percent if `relative`, else in the metric's
    unit. `interval` bounds it at `confidence_pct`, and the verdict is `same` if that holds zero.
    """

    objective: Objective
    winner: Choices
    rounds: int
    default_median: float
    winner_median: float
    relative: bool
    change: float
    interval: tuple[float, float]
    confidence_pct: float
    verdict: Literal["better", "same", "worse"]


@dataclass(frozen=True)
class Exploration:
    """Each point stands once. `best` is the point to use: the default, unless a gain was shown."""

    points: Sequence[Point]
    title: str = ""
    objectives: Sequence[Objective] = ()
    confirmation: Confirmation | None = None
    best: Choices | None = None
    facts: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()

    @property
    def choice_names(self) -> list[str]:
        return list({name: None for point in self.points for name in point.choices})

    @property
    def metric_names(self) -> list[str]:
        return list({name: None for point in self.points for name in point.metrics})
