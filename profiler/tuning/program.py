"""Builds and runs any program at the points of a search."""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.tuning import (
    OK,
    PROCESS_METRICS,
    RESERVED_NAMES,
    Choices,
    Objective,
)
from profile_codelet.profiler.system.pauses import unpaused
from profile_codelet.profiler.tuning.process import Outcome, run_command
from profile_codelet.profiler.tuning.space import NAME, Space
from profile_codelet.profiler.tuning.template import Command, Template
from profile_codelet.profiler.tuning.tunable import Measurement, failure_of

# Takes in digits after a comma, so that 1,234 is refused rather than read as 1.
_NUMBER = r"[-+]?(?:\d+(?:,\d+)*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_SOURCE_SUFFIX = re.compile(r"\.(c|cc|cpp|cxx|cu|h|hpp|f|f90|rs|go|s|py|sh|jl)", re.I)


class TunableProgram:
    least_limit_s = 10.0

    def __init__(
        self,
        space: Space,
        command: Template,
        build: Sequence[Template],
        patterns: Mapping[str, re.Pattern[str]],
        build_limit_s: float,
    ) -> None:
        _check(space, command, build, patterns)
        self.space = space
        self.title = str(command)
        facts = {"Build": " && ".join(map(str, build))} if build else {}
        facts |= {f"Metric {name}": _described(name, pattern) for name, pattern in patterns.items()}
        self.facts: Mapping[str, str] = {**facts, "Folder": os.getcwd()}
        self.metric_names: Sequence[str] = list(dict.fromkeys([*PROCESS_METRICS, *patterns]))
        self.usual_objectives: Sequence[Objective] = (
            Objective("seconds"),
            Objective("peak_memory_bytes"),
        )
        self.sources: Sequence[Path] = _sources(command, build)
        self._command, self._build, self._patterns = command, build, patterns
        self._build_limit_s = build_limit_s
        self._built: list[Command] | None = None

    def measure(self, choices: Choices, count: int, limit_s: float) -> Iterator[Measurement]:
        if failure := self._make(choices):
            yield failure_of(failure, self._build_limit_s, "build_failed")
            return
        for _ in range(count):
            yield (measurement := self._run(self._command.fill(choices), limit_s))
            if measurement.status != OK:
                return

    def adopt(self, choices: Choices) -> list[str]:
        if not self._build:
            return []
        if failure := self._make(choices):
            return [f"Building the best point once more failed: {failure.detail}"]
        return ["The best point is the one left built."]

    def _make(self, choices: Choices) -> Outcome | None:
        """The step that failed, if any. Points that differ only at run time share a build."""
        steps = [step.fill(choices) for step in self._build]
        if steps != self._built:
            self._built = None
            for step in steps:
                attempt = partial(run_command, step.argv, self._build_limit_s, step.variables)
                # A pause may fail a step that has time limits of its own.
                outcome = unpaused(attempt, stands_anyway=lambda built: built.status == OK)
                if outcome.status != OK:
                    return outcome
            self._built = steps
        return None

    def _run(self, command: Command, limit_s: float) -> Measurement:
        outcome = unpaused(partial(run_command, command.argv, limit_s, command.variables))
        if outcome.status != OK:
            return failure_of(outcome, limit_s)
        own = (outcome.wall_s, outcome.cpu_s, outcome.peak_memory_bytes)
        metrics: dict[str, float] = dict(zip(PROCESS_METRICS, own, strict=True))
        for name, pattern in self._patterns.items():
            text = _last_match(pattern, outcome.stdout) or _last_match(pattern, outcome.stderr)
            if text is None:
                return Measurement("no_metric", detail=f"the output does not give {name}")
            if (value := _finite_number(text)) is None:
                return Measurement("no_metric", detail=f"{name} is {text[:40]!r}, no plain number")
            metrics[name] = value
        return Measurement(OK, metrics, wall_s=outcome.wall_s)


def parse_metrics(texts: Sequence[str]) -> dict[str, re.Pattern[str]]:
    """From NAME=REGEX, or from NAME alone for output such as `NAME: 1.5` and `NAME=1.5`."""
    patterns = {}
    for text in texts:
        name, _, regex = text.partition("=")
        if not re.fullmatch(NAME, name) or name in RESERVED_NAMES or name in patterns:
            raise UserError(
                f"--metric {text!r} needs a name of its own; write it like "
                "--metric 'gflops=([0-9.]+) GFLOP/s'"
            )
        try:
            patterns[name] = re.compile(regex or _number_after(name), re.M)
        except re.error as error:
            raise UserError(f"--metric {name}: {error}; give a regular expression") from error
        if patterns[name].groups > 1:
            raise UserError(f"--metric {name} has several groups; write the others as (?:...)")
    return patterns


def _number_after(name: str) -> str:
    return rf'(?i)\b{name}\b"?[ \t:=]+({_NUMBER})'


def _described(name: str, pattern: re.Pattern[str]) -> str:
    is_usual = pattern.pattern == _number_after(name)
    return f"the number after {name!r}" if is_usual else pattern.pattern


def _last_match(pattern: re.Pattern[str], output: str) -> str | None:
    found: list[str] = pattern.findall(output)
    return found[-1] if found else None


def _finite_number(text: str) -> float | None:
    try:
        return float(text) if math.isfinite(float(text)) else None
    except ValueError:
        return None


def _check(
    space: Space, command: Template, build: Sequence[Template], patterns: Mapping[str, object]
) -> None:
    templates = [*build, command]
    for template in templates:
        template.check(space)
    for name in space.values:
        if not any(name in template.names for template in templates):
            raise UserError(f"no command uses --param {name}; write {{{name}}} where it belongs")
        if name in patterns or name in PROCESS_METRICS:
            raise UserError(f"{name} is the name of a metric; call the parameter otherwise")
    templates[0].require_program()


def _sources(command: Template, build: Sequence[Template]) -> list[Path]:
    words = [word for template in (*build, command) for word in template.words]
    named = [word for word in words if _SOURCE_SUFFIX.fullmatch(os.path.splitext(word)[1])]
    return [Path(word) for word in (*named, command.program) if os.path.isfile(word)]
