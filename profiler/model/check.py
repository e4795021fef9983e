"""One thing that a machine allows or doesn't."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    """`remedy` says how to get what doesn't work, where there is a way."""

    name: str
    works: bool
    detail: str
    remedy: str | None = None
