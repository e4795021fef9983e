"""A user's kernel with its arguments."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.user_kernel.failures import as_codelet_error, codelet_error


@dataclass
class UserWorkload:
    name: str
    kernel: Callable[..., Any]
    arguments: tuple[Any, ...]
    checker: Callable[..., Any] | None
    takes_part: bool
    result: Any = None

    def run(self, part: int) -> None:
        # No context manager here: this is the timed path, and kernels may take a microsecond.
        try:
            if self.takes_part:
                self.kernel(*self.arguments, part)
            else:
                self.result = self.kernel(*self.arguments)
        except (Exception, SystemExit) as error:
            raise codelet_error(self.name, error) from error

    def check(self) -> float | None:
        if self.checker is None:
            return None
        with as_codelet_error(f"{self.name}_check"):
            verdict = self.checker(self.result, *self.arguments)
            is_error = isinstance(verdict, numbers.Real) and not isinstance(verdict, bool)
            passed = math.isfinite(verdict) if is_error else verdict is None or bool(verdict)
        if not passed:
            raise CodeletError(f"{self.name} is wrong: {self.name}_check returned {verdict}")
        return float(verdict) if is_error else 0.0
