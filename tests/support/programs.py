"""Compiles the fixtures, each once per test process."""

import atexit
import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.tools import FIXTURES, require

COMPILERS = {
    ".c": "gcc",
    ".s": "gcc",
    ".S": "gcc",
    ".cpp": "g++",
    ".f90": "gfortran",
    ".rs": "rustc",
}


def build(source, *flags, compiler=None, output=None):
    """Compile a file under fixtures/. Without `output` the result is shared: don't change it."""
    if output is None:
        return _shared_build(source, flags, compiler)
    path = FIXTURES / source
    command = [require(compiler or COMPILERS[path.suffix]), path, *flags, "-o", output]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(output).parent)
    assert done.returncode == 0, done.stderr
    return Path(output)


@functools.cache
def _shared_build(source, flags, compiler):
    folder = Path(tempfile.mkdtemp(prefix="fixture-"))
    folder.chmod(0o755)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return build(source, *flags, compiler=compiler, output=folder / Path(source).stem)
