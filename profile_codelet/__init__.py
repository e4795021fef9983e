"""A loop-level CPU profiler for Linux.

    from profile_codelet import profile

    with profile() as run:
        kernel(data)
    print(run.result)

Importing this package does nothing else: each name is loaded when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from profile_codelet.drivers.api.block import ProfiledBlock as Run
    from profile_codelet.drivers.api.block import profile
    from profile_codelet.drivers.api.notebook import load_ipython_extension
    from profile_codelet.drivers.api.result import Result, load
    from profile_codelet.profiler.model.errors import UserError

__all__ = ["Result", "Run", "UserError", "load", "load_ipython_extension", "profile"]

_HOMES = {
    "Result": "drivers.api.result.Result",
    "Run": "drivers.api.block.ProfiledBlock",
    "UserError": "profiler.model.errors.UserError",
    "load": "drivers.api.result.load",
    "load_ipython_extension": "drivers.api.notebook.load_ipython_extension",
    "profile": "drivers.api.block.profile",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, _, attribute = _HOMES[name].rpartition(".")
    return getattr(import_module(f"{__name__}.{module}"), attribute)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
