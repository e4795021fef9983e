"""Settles a codelet's parameters: the user's first, then the tuned ones, then the defaults."""

from collections.abc import Sequence

from profile_codelet.codelets import tuned
from profile_codelet.codelets.errors import CodeletError, suggestion
from profile_codelet.codelets.protocol import Parameter, Request

Value = int | float | str
LARGEST_SIZE = 1 << 30


def chosen_params(
    codelet_name: str, request: Request, parameters: Sequence[Parameter]
) -> tuple[dict[str, Value], bool]:
    """The values that override defaults, and whether any of them was tuned.

    The request's impl, ISA and shape must be set. A parameter whose default is a number takes
    any size; any other takes one of its choices.
    """
    given = _checked(codelet_name, request.params, parameters)
    try:
        stored = _checked(codelet_name, tuned.recall(codelet_name, request), parameters)
    except CodeletError:
        stored = {}
    return stored | given, bool(stored.keys() - given.keys())


def _checked(
    codelet_name: str, values: tuned.Params, parameters: Sequence[Parameter]
) -> dict[str, Value]:
    by_name = {parameter.name: parameter for parameter in parameters}
    for name in values:
        if name not in by_name:
            raise CodeletError(
                f"{codelet_name} has no parameter {name!r}; {suggestion(name, by_name, 0.6)}"
                f"it takes {', '.join(by_name) or 'none'}"
            )
    return {name: _checked_value(by_name[name], value) for name, value in values.items()}


def _checked_value(parameter: Parameter, value: Value) -> Value:
    if not isinstance(parameter.default, int):
        if value in parameter.choices:
            return value
        wanted = "one of " + ", ".join(map(str, parameter.choices))
    else:
        text = str(value)
        if text.isdecimal() and len(text) <= 10 and 1 <= int(text) <= LARGEST_SIZE:
            return int(text)
        wanted = f"a whole number from 1 to {LARGEST_SIZE}"
    raise CodeletError(f"{parameter.name} is {value!r}; it must be {wanted}")
