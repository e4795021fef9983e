"""What the sampling pipeline asks of a runtime. Times are those of the monotonic clock."""

from collections.abc import Mapping, Set
from typing import Protocol

from profile_codelet.profiler.model.python import PythonPlace
from profile_codelet.profiler.model.recording import Capture
from profile_codelet.profiler.objfile.unwind_rules import Rule


class Runtime(Protocol):
    """It overrides what it has to tell."""

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        """`base`, and what makes a program that is started with it report to us."""
        return dict(base)

    def catch_up(self, file_names: Mapping[int, Set[str]]) -> None:
        """Learns what these processes have done. Each pid comes with its libraries' names.

        It is called before their samples are looked at, so the answers below need no reading.
        """
        return

    def has_compiled_since(self, time_ns: int) -> bool:
        """False if `compiling` would be None for every thread from then on."""
        return False

    def compiling(self, pid: int, tid: int, time_ns: int) -> PythonPlace | None:
        """The function that the thread was compiling. The compiler's set-up has an empty name."""
        return None

    def owns(self, pid: int, address: int) -> bool:
        """Whether the code there, which has no file, is this runtime's."""
        return False

    def unwind_rule(self, pid: int, address: int) -> Rule | None:
        """For code without a file. The address may have a mark of marks.py."""

    def code_before(self, pid: int, address: int, size: int) -> bytes:
        """As much as it has of that."""
        return b""

    def resolve(self, capture: Capture) -> Capture:
        """Gives modules, names and lines to the anonymous code that is this runtime's."""
        return capture
