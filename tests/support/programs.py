"""Runs compilers, and builds the fixtures, each once per test process."""

import atexit
import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.tools import FIXTURES, missing, require

COMPILERS = {
    ".c": "gcc",
    ".s": "gcc",
    ".S": "gcc",
    ".cpp": "g++",
    ".f90": "gfortran",
    ".rs": "rustc",
}
_EMPTY_C_PROGRAM = """
#include <stdio.h>
#ifdef _OPENMP
#include <omp.h>
#endif
int main(void) { return 0; }
"""
_EMPTY_PROGRAMS = {
    ".c": _EMPTY_C_PROGRAM,
    ".s": ".globl main\nmain:\n",
    ".S": ".globl main\nmain:\n",
    ".cpp": "#include <vector>" + _EMPTY_C_PROGRAM,
    ".f90": "end\n",
    ".rs": "fn main() {}\n",
}


def run_compiler(compiler, source, *flags, output="-", cwd=None):
    """Gives what the compiler prints, which with `-S` and no `output` is the assembly.

    A compiler may be there without a library, the headers or a linker that the flags ask for. It
    then fails on an empty program too, and counts as missing.
    """
    command = [require(compiler), source, *flags, "-o", output]
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd)
    if done.returncode:
        _require_toolchain(compiler, Path(source).suffix, flags)
    assert done.returncode == 0, done.stderr
    return done.stdout


def build(source, *flags, compiler=None, output=None):
    """Compile a file under fixtures/. Without `output` the result is shared: don't change it."""
    if output is None:
        return _shared_build(source, flags, compiler)
    path = FIXTURES / source
    compiler = compiler or COMPILERS[path.suffix]
    run_compiler(compiler, path, *flags, output=output, cwd=Path(output).parent)
    return Path(output)


@functools.cache
def _shared_build(source, flags, compiler):
    folder = Path(tempfile.mkdtemp(prefix="fixture-"))
    folder.chmod(0o755)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return build(source, *flags, compiler=compiler, output=folder / Path(source).stem)


def _require_toolchain(compiler, suffix, flags):
    # Further sources are left out: a mistake in one of them must fail the test.
    options = [str(flag) for flag in flags if Path(flag).suffix not in COMPILERS]
    headers = "#include <mpi.h>" if compiler.startswith("mpicc") else ""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, f"empty{suffix}").write_text(headers + _EMPTY_PROGRAMS[suffix])
        command = [compiler, f"empty{suffix}", *options, "-o", "empty"]
        done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    if done.returncode:
        lines = done.stderr.splitlines()
        cause = next((line for line in lines if "error" in line or "cannot" in line), "")
        missing(f"`{' '.join([compiler, *options])}` cannot build an empty program ({cause})")
