"""Names the package, or the activity, that a sample's time goes to."""

import re
from functools import cache

from profile_codelet.profiler.model.profile import Trace
from profile_codelet.profiler.model.python import NO_PYTHON, PythonStacks
from profile_codelet.profiler.objfile.categories import C_LIBRARY
from profile_codelet.profiler.runtimes.cpython.ownership import STANDARD_LIBRARY, package_of

IMPORTS, COMPILATION, START_UP = "imports", "compilation", "start-up and exit"
NUMPY, PANDAS, PYTORCH = "NumPy", "pandas", "PyTorch"
INTERPRETER = "interpreter"

_ACTIVITIES = {"import": IMPORTS, "compiled": COMPILATION, "outside": START_UP}
_SPELLINGS = {
    "numpy": NUMPY,
    "scipy": "SciPy",
    "sklearn": "scikit-learn",
    "scikit_learn": "scikit-learn",
    "torch": PYTORCH,
    "numba": "Numba",
    "llvmlite": "Numba",
}
# Wheels bundle these, each in its own folder.
_LIBRARIES = (
    ("OpenBLAS", r"lib\w*openblas"),
    ("MKL", r"libmkl"),
    ("BLIS", r"libblis"),
    ("OpenMP", r"lib(gomp|omp|iomp5)\b"),
)
_SYSTEM_LIBRARY = rf"{C_LIBRARY}|lib(m|mvec|pthread|dl|rt|gcc_s|stdc\+\+)[.-]|ld-linux|\[vdso"
_UNNAMED = {"kernel": "kernel", "unsampled": "unsampled", "anonymous": "generated code"}


class Packages:
    """The interpreter, the C library and the kernel work for whichever package calls them."""

    def __init__(self, trace: Trace, stacks: PythonStacks) -> None:
        self._trace, self._stacks = trace, stacks
        self._of_function, self._of_stack = cache(self._by_code), cache(self._by_stack)

    def of(self, frame: int) -> str:
        stack = self._trace.recording.frames[frame].python
        name, works_for_others = self._of_function(self._trace.code.places[frame].function)
        if name == COMPILATION:
            return name
        if activity := _ACTIVITIES.get(self._stacks.activities[stack]):
            return activity
        return (works_for_others and self._of_stack(stack)) or name

    def _by_code(self, function: int) -> tuple[str, bool]:
        sampled = self._trace.code.functions[function]
        module = self._trace.recording.modules[sampled.module]
        if sampled.category == "JIT compile":
            return COMPILATION, False
        if module.kind in _UNNAMED:
            return _UNNAMED[module.kind], module.kind != "unsampled"
        if module.kind == "jit":
            return "your Numba code", False
        if name := next((it for it, start in _LIBRARIES if re.match(start, module.name)), None):
            return name, False
        if (package := package_of(module.path)) not in (None, STANDARD_LIBRARY):
            return _SPELLINGS.get(package or "", package or ""), False
        if sampled.category == "Python":
            return INTERPRETER, True
        if re.match(_SYSTEM_LIBRARY, module.name):
            return "C library", True
        return module.name.partition(".")[0], sampled.category != "Exe"

    def _by_stack(self, stack: int) -> str | None:
        """The installed package that is nearest the top, above the user's line."""
        for place in self._stacks.places_on(stack) if stack != NO_PYTHON else ():
            if place.role == "own":
                break
            if (package := package_of(place.file)) and package != STANDARD_LIBRARY:
                return _SPELLINGS.get(package, package)
        return None
