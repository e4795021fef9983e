"""Whose code a Python file or an extension is, by its path."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache

from profile_codelet.profiler.model.python import PICKLED_FILE, Role
from profile_codelet.profiler.objfile.library_sources import is_own_file

STANDARD_LIBRARY = "standard library"

_INSTALLED = re.compile(r".*/(?:site|dist)-packages/(?:[^/]+\.egg/)?([^/.]+)")
_STANDARD = re.compile(r".*/lib(?:64)?/python3\.?\d+t?(?:\.zip)?/([^/.]+)|<frozen ([^.>]+)")
_TYPED_CODE = ("<stdin", "<python-input", "<ipython-input")
_AGENT_FOLDER = "/runtimes/numba/agent/"
# Where a thread stands that waits for other threads or processes.
_WAITING_MODULES = {"threading", "queue", "selectors", "subprocess", "asyncio", "concurrent"}
_WAITING_MODULES |= {"multiprocessing", "joblib", "loky", "dask", "distributed"}
# Code that the standard library and packages make from text as they run.
_GENERATED_FUNCTIONS = ("__create_fn__",)


@lru_cache(maxsize=4096)
def module_of(path: str) -> str | None:
    """The top-level name of an installed package, or of a module of the standard library."""
    found = _INSTALLED.match(path) or _STANDARD.match(path)
    return next(filter(None, found.groups())) if found else None


def package_of(path: str) -> str | None:
    """None for what is not installed."""
    if found := _INSTALLED.match(path):
        return found[1]
    return STANDARD_LIBRARY if _STANDARD.match(path) else None


def waits_for_workers(path: str) -> bool:
    return module_of(path) in _WAITING_MODULES


def starts_worker_process(path: str, function: str) -> bool:
    """The frames above this one are a fork's copy of its parent's."""
    return function == "BaseProcess._bootstrap" and module_of(path) == "multiprocessing"


class Ownership:
    """For one process. `own_packages` count as the user's although they are installed."""

    def __init__(self, folder: str, runs_command: bool, own_packages: Sequence[str]) -> None:
        self._folder, self._runs_command = folder, runs_command
        self._own_packages = own_packages

    def path(self, file: str) -> str:
        """Absolute, or what Python calls code without a file."""
        is_file = file and not file.startswith("<")
        return os.path.normpath(os.path.join(self._folder, file)) if is_file else file

    def role(self, file: str, function: str) -> Role:
        if file.startswith(("<frozen importlib._bootstrap", "<frozen zipimport")):
            return "import"
        return "own" if self._is_own(file, function) else "library"

    def _is_own(self, file: str, function: str) -> bool:
        if file == "<string>":
            return self._runs_command and not function.startswith(_GENERATED_FUNCTIONS)
        if file.startswith("<"):
            return file.startswith((*_TYPED_CODE, PICKLED_FILE))
        path = self.path(file)
        if module := module_of(path):
            return module in self._own_packages
        return bool(file) and not _is_ours_or_a_launcher(path)


@lru_cache(maxsize=4096)
def _is_ours_or_a_launcher(path: str) -> bool:
    """A command that pip made, such as `pytest`, has all of the program beneath its last line."""
    folder, name = os.path.split(path)
    is_command = os.path.basename(folder) == "bin" and not name.endswith(".py")
    if is_command and (os.path.exists(f"{folder}/python3") or folder.endswith("/.local/bin")):
        return True
    return is_own_file(path) or _AGENT_FOLDER in path
