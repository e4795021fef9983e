"""A pytest plugin that loads the extensions in $SANITIZED_FOLDER in place of the installed ones."""

import importlib.util
import os
import sys
from pathlib import Path

del os.environ["LD_PRELOAD"]  # The programs that the tests sample don't need the runtime.
for path in Path(os.environ["SANITIZED_FOLDER"]).glob("*.so"):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[path.stem])
