"""Imports the user's file and finds the kernel in it."""

import difflib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.user_kernel.codelet import COMPANIONS, UserCodelet
from profile_codelet.codelets.user_kernel.failures import as_codelet_error


def load_user_codelet(name: str) -> UserCodelet:
    file, _, function = name.rpartition(":") if ".py:" in name else (name, "", "")
    path = Path(file).expanduser()
    if not path.is_file():
        raise CodeletError(f"there is no file {file}; name a kernel as FILE.py:FUNCTION")
    module = _import_file(path.absolute())
    if not function or not callable(getattr(module, function, None)):
        kernels = _kernel_names(module)
        nearest = difflib.get_close_matches(function, kernels, n=1) or kernels[:1]
        problem = f"{file} has no function {function!r}" if function else f"{file} is a whole file"
        hint = f"did you mean {file}:{nearest[0]}?" if nearest else "it defines no function"
        raise CodeletError(f"{problem}; {hint}")
    return UserCodelet(name, module, function)


def _import_file(path: Path) -> ModuleType:
    """Under the file's own name, which Numba's cache needs, unless another module has it."""
    for name in (path.stem, f"_user_kernels_{path.stem}"):
        if getattr(sys.modules.get(name), "__file__", None) == str(path):
            return sys.modules[name]
        if name not in sys.modules and name not in sys.stdlib_module_names:
            break
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    # Last, so that it finds its neighbours and none of them hides a library from us.
    sys.path.append(str(path.parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        with as_codelet_error(f"importing {path.name}"):
            spec.loader.exec_module(module)
    except CodeletError:
        del sys.modules[name]
        raise
    return module


def _kernel_names(module: ModuleType) -> list[str]:
    """The file's own functions; first those that have a set-up."""
    names = [
        name
        for name, value in vars(module).items()
        if callable(value) and getattr(value, "__module__", None) == module.__name__
        if not name.endswith(COMPANIONS)
    ]
    return sorted(names, key=lambda name: not hasattr(module, f"{name}_setup"))
