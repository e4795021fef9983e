"""Reads a kernel's companions, and plans and prepares its runs."""

import inspect
import math
import numbers
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any

from profile_codelet.codelets import tuned
from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.parameters import Value, chosen_params
from profile_codelet.codelets.protocol import Parameter, Plan, Request
from profile_codelet.codelets.user_kernel.failures import as_codelet_error
from profile_codelet.codelets.user_kernel.workload import UserWorkload

COMPANIONS = ("_setup", "_flops", "_check", "_choices")
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


class UserCodelet:
    impls: tuple[str, ...] = ()

    def __init__(self, name: str, module: ModuleType, function: str) -> None:
        self.name = name
        self._module, self._function = module, function
        self._kernel = getattr(module, function)
        self._setup, self._flops, self._check, choices = (
            getattr(module, function + suffix, None) for suffix in COMPANIONS
        )
        self.summary = (inspect.getdoc(self._kernel) or "Your own kernel.").splitlines()[0]
        self._parameters = self._declared_parameters(choices or {})

    def parameters(self, request: Request) -> tuple[Parameter, ...]:
        return self._parameters

    def plan(self, request: Request) -> Plan:
        self._refuse_options(request)
        if request.params.keys() - {each.name for each in self._parameters}:
            chosen_params(self.name, request, self._parameters)  # Refuses, naming the nearest.
        stored = tuned.recall(self.name, request)
        params: dict[str, Value] = {}
        was_tuned = False
        for each in self._parameters:
            params[each.name] = each.default
            if each.name in request.params:
                params[each.name] = _converted(each, request.params[each.name])
            elif len(each.choices) > 1 and stored.get(each.name) in each.choices:
                params[each.name], was_tuned = stored[each.name], True
        request = replace(request, params=params)
        facts = {"Parameters": " ".join(f"{k}={v}" for k, v in params.items())} if params else {}
        own_threads = request.threads > 1 and not self._takes_part()
        return Plan(request, facts, was_tuned, self._count_flops(request), own_threads=own_threads)

    def prepare(self, plan: Plan) -> UserWorkload:
        threads = plan.request.threads
        if self._uses_numba_threads() and not self._takes_part():
            with as_codelet_error(f"asking Numba for {threads} threads"):
                sys.modules["numba"].set_num_threads(threads)
        arguments = () if self._setup is None else self._call(self._setup, "_setup", plan.request)
        if not isinstance(arguments, tuple):
            arguments = () if arguments is None else (arguments,)
        return UserWorkload(
            self._function, self._kernel, arguments, self._check, self._takes_part()
        )

    def _declared_parameters(self, choices: object) -> tuple[Parameter, ...]:
        name = self._function
        if self._setup is None and _required(self._kernel) - {"part"}:
            raise CodeletError(f"{name} takes arguments; define {name}_setup() to return them")
        if self._setup is not None and not callable(self._setup):
            raise CodeletError(f"{name}_setup must be a function that returns {name}'s arguments")
        defaults = {key: each.default for key, each in _signature(self._setup).items()}
        defaults.pop("threads", None)
        if lacking := sorted(_required(self._setup) - {"threads"}):
            raise CodeletError(f"give {name}_setup's parameter {lacking[0]!r} a default value")
        defaults = {key: value for key, value in defaults.items() if isinstance(value, Value)}
        if not isinstance(choices, Mapping) or choices.keys() - defaults.keys():
            raise CodeletError(
                f"{name}_choices must map parameters of {name}_setup "
                f"({', '.join(defaults) or 'it has none'}) to lists of values"
            )
        with as_codelet_error(f"reading {name}_choices"):
            return tuple(
                Parameter(key, f"argument of {name}_setup", value, tuple(choices.get(key, [value])))
                for key, value in defaults.items()
            )

    def _refuse_options(self, request: Request) -> None:
        if request.impl or request.isa != "auto" or request.shape:
            raise CodeletError(
                f"--impl, --isa, --shape and --layer are for the built-in codelets; give "
                f"{self._function}_setup parameters and set them with --param"
            )
        divides_work = self._takes_part() or "threads" in _signature(self._setup)
        if request.threads > 1 and not (divides_work or self._uses_numba_threads()):
            raise CodeletError(
                f"{self._function} cannot use {request.threads} threads; compile it with "
                "parallel=True, or give it a last parameter `part`"
            )

    def _takes_part(self) -> bool:
        return list(_signature(self._kernel))[-1:] == ["part"]

    def _uses_numba_threads(self) -> bool:
        options = (getattr(each, "targetoptions", None) for each in vars(self._module).values())
        return any(isinstance(each, Mapping) and each.get("parallel") for each in options)

    def _count_flops(self, request: Request) -> float | None:
        flops = self._call(self._flops, "_flops", request) if callable(self._flops) else self._flops
        if self._flops is None:
            return None
        if not isinstance(flops, numbers.Real) or not 0 < float(flops) < math.inf:
            raise CodeletError(
                f"{self._function}_flops gave {flops!r}; it must be a positive number"
            )
        return float(flops)

    def _call(self, companion: Callable[..., Any], suffix: str, request: Request) -> Any:
        """With those of the parameters, and `threads`, that it names."""
        offered = {**request.params, "threads": request.threads}
        named = {key: value for key, value in offered.items() if key in _signature(companion)}
        with as_codelet_error(self._function + suffix):
            return companion(**named)


def _signature(function: Any) -> Mapping[str, inspect.Parameter]:
    """The parameters that have names; none where the function does not say."""
    try:
        parameters = inspect.signature(getattr(function, "py_func", function)).parameters
    except (TypeError, ValueError):
        return {}
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return {name: each for name, each in parameters.items() if each.kind not in variadic}


def _required(function: Any) -> set[str]:
    return {name for name, each in _signature(function).items() if each.default is each.empty}


def _converted(parameter: Parameter, value: Value) -> Value:
    """To the type of the default."""
    kind = type(parameter.default)
    try:
        return _TRUTHS[str(value).lower()] if kind is bool else kind(str(value))
    except (KeyError, ValueError):
        raise CodeletError(
            f"{parameter.name} is {value!r}; like its default, {parameter.default!r}, "
            f"it must be of type {kind.__name__}"
        ) from None
