"""Times a codelet at the points of a search."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from profile_codelet.codelets import tuned
from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.protocol import Codelet, Request
from profile_codelet.codelets.registry import find_codelet
from profile_codelet.drivers.harness.launch import run_worker
from profile_codelet.drivers.harness.messages import Refusal, TimedTask
from profile_codelet.drivers.harness.resources import check_memory
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.tuning import OK, Choices, Objective, Value, uid_of
from profile_codelet.profiler.system.pauses import unpaused
from profile_codelet.profiler.tuning.space import Space, parse_default
from profile_codelet.profiler.tuning.tunable import REFUSED, Measurement, failure_of

RUN_S = 0.06
_STATUS_BY_STAGE = {"set-up": "build_failed", "check": "wrong_output", "run": "failed"}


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
        check = uid_of(choices) not in self._checked
        task = TimedTask(self.title, request, RUN_S, count, check)
        outcome, answer = unpaused(partial(run_worker, task, limit_s))
        if outcome.status != OK:
            yield failure_of(outcome, limit_s)
        elif answer is None:
            yield Measurement("failed", detail="the kernel ended its process")
        elif isinstance(answer, Refusal):
            yield Measurement(_STATUS_BY_STAGE[answer.stage], detail=answer.message)
        else:
            self._checked.add(uid_of(choices))
            self._has_no_check |= check and answer.relative_error is None
            for seconds in answer.medians_s:
                rate = {"gflops": plan.flops / seconds / 1e9} if plan.flops else {}
                yield Measurement(OK, {"seconds": seconds, **rate}, wall_s=outcome.wall_s)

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
