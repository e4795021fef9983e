"""Times a codelet at the points of a search."""

import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from profile_codelet.codelets import tuned
from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.protocol import Codelet, Request
from profile_codelet.codelets.registry import find_codelet
from profile_codelet.drivers.harness.memory import check_memory
from profile_codelet.drivers.tuner.codelet_worker import Job, Outcome
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.tuning import OK, Choices, Objective, Value, uid_of
from profile_codelet.profiler.tuning.process import run_command
from profile_codelet.profiler.tuning.space import Space, parse_default
from profile_codelet.profiler.tuning.tunable import REFUSED, Measurement, failure_of

# The check multiplies matrices, and idle BLAS threads would go on spinning beside the timed code.
_WORKER_VARIABLES = {"OPENBLAS_NUM_THREADS": "1"}


class TunableCodelet:
    """Every parameter is always given, so that none is taken from an earlier search's result."""

    # Leaves room for Numba, when only the first point was in its cache.
    least_limit_s = 60.0

    def __init__(
        self,
        name: str,
        request: Request,
        params: Mapping[str, Sequence[Value]],
        defaults: Sequence[str],
    ) -> None:
        self.title = name
        self._codelet = find_codelet(name)
        plan = self._codelet.plan(request)
        check_memory(plan)
        self._request = replace(plan.request, params={})
        self.space = _space_of(self._codelet, self._request, params, defaults)
        described = {
            "Shape": self._request.shape,
            "Implementation": self._request.impl,
            "ISA": self._request.isa,
            "Threads": self._request.threads,
        }
        self.facts: Mapping[str, str] = {k: str(v) for k, v in described.items() if v is not None}
        self.metric_names: Sequence[str] = ["seconds", "gflops"] if plan.flops else ["seconds"]
        self.usual_objectives: Sequence[Objective] = (Objective("seconds"),)
        file = name.rpartition(":")[0]
        self.sources: Sequence[Path] = [Path(file).absolute()] if file else []
        if file:
            self.facts = {"File": str(self.sources[0]), **self.facts}
        self._checked: set[str] = set()
        self._has_no_check = False

    def measure(self, choices: Choices, count: int, limit_s: float) -> Iterator[Measurement]:
        request = replace(self._request, params=dict(choices))
        try:
            check_memory(plan := self._codelet.plan(request))
        except (CodeletError, UserError) as error:
            yield Measurement(REFUSED, detail=str(error))
            return
        job = Job(self.title, request, count, check=uid_of(choices) not in self._checked)
        with tempfile.NamedTemporaryFile(prefix="profile-codelet-tune-") as answer:
            # -P keeps the user's files in the current folder from hiding the modules it needs.
            argv = [sys.executable, "-P", "-m", Job.__module__, msgspec.json.encode(job).decode()]
            ending = run_command([*argv, answer.name], limit_s, _WORKER_VARIABLES)
            answered = answer.read()
        if ending.status != OK:
            yield failure_of(ending, limit_s)
        elif not answered:
            yield Measurement("failed", detail="the kernel ended its process")
        elif (outcome := msgspec.json.decode(answered, type=Outcome)).status != OK:
            yield Measurement(outcome.status, detail=outcome.detail)
        else:
            self._checked.add(uid_of(choices))
            self._has_no_check |= outcome.unchecked
            for seconds in outcome.seconds:
                rate = {"gflops": plan.flops / seconds / 1e9} if plan.flops else {}
                yield Measurement(OK, {"seconds": seconds, **rate}, wall_s=ending.wall_s)

    def adopt(self, choices: Choices) -> list[str]:
        notes = ["The kernel has no check, so no point's output was checked."] * self._has_no_check
        if tuned.remember(self._codelet.name, self._request, choices) is None:
            options = " ".join(f"--param {name}={value}" for name, value in choices.items())
            return [*notes, f"The cache folder cannot be written; give later runs {options}"]
        return [*notes, "Later runs with this CPU, implementation and shape use the best point."]


def _space_of(
    codelet: Codelet,
    request: Request,
    params: Mapping[str, Sequence[Value]],
    defaults: Sequence[str],
) -> Space:
    """With `params`, only those vary. An earlier search's best competes, so it is never lost."""
    parameters = codelet.parameters(request)
    if not parameters:
        raise UserError(f"{codelet.name} has no parameters to tune; `list` shows codelets that do")
    default = parse_default(defaults, {each.name: each.default for each in parameters})
    for name in params.keys() - default.keys():
        raise UserError(f"{codelet.name} has no parameter {name!r}; it has {', '.join(default)}")
    values: dict[str, Sequence[Value]] = {}
    for each in parameters:
        offered = () if params else each.choices
        values[each.name] = params.get(each.name) or [
            *dict.fromkeys([default[each.name], *offered])
        ]
    stored = tuned.recall(codelet.name, request)
    space = Space(values, default, [stored] if stored.keys() == default.keys() else [])
    if space.size == 1:
        example = f"--param {parameters[0].name}=A,B"
        raise UserError(f"{codelet.name} has only one point; list values, as in {example}")
    return space
