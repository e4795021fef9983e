"""All that we know of Numba's insides. Numba is imported only within functions that may fail."""

from __future__ import annotations

from contextlib import contextmanager
from typing import Any, Callable, Iterator


@contextmanager
def replaced(owner: object, method: str, replacement: Callable[..., Any]) -> Iterator[None]:
    """Calls of the method go to `replacement`, with the original as the first argument."""
    original = getattr(owner, method)

    def hook(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs)

    setattr(owner, method, hook)
    try:
        yield
    finally:
        setattr(owner, method, original)
