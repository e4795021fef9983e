"""The workloads, and the convolutions as functions on NumPy arrays."""

from typing import TYPE_CHECKING

from profile_codelet.codelets.errors import CodeletError

if TYPE_CHECKING:
    from profile_codelet.codelets.functions import (
        PreparedConv2d,
        clear_conv2d_cache,
        conv2d,
        conv2d_backward_data,
        conv2d_backward_weights,
    )

__all__ = [
    "CodeletError",
    "PreparedConv2d",
    "clear_conv2d_cache",
    "conv2d",
    "conv2d_backward_data",
    "conv2d_backward_weights",
]


def __getattr__(name: str) -> object:
    """Loads NumPy only when a function is asked for: every command imports this package."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from profile_codelet.codelets import functions

    return getattr(functions, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
