"""Builds programs with the compiler's remarks, and maps every loop of them as if sampled."""

import os
import shutil
import subprocess
from pathlib import Path

from profile_codelet.profiler.analysis.codemap.mapping import map_code
from profile_codelet.profiler.remarks.given import check_given
from tests.support.binaries import capture_of, file_offset, functions_of
from tests.support.tools import FIXTURES, require

RECORD = "-fsave-optimization-record"
CLANG_LOG = " ".join(f"-Rpass{kind}=loop-vectorize" for kind in ("", "-missed", "-analysis"))


def copy_source(name, folder):
    folder.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy2(FIXTURES / "remarks" / name, folder))


def compile_in(folder, command):
    """Returns what the compiler printed."""
    compiler, *words = command.split()
    done = subprocess.run(
        [require(compiler), "-O3", "-g", *words], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


def capture_of_loops(program, *names):
    functions = [it for name, it in functions_of(program).items() if name in names or not names]
    headers = [loop.header for it in functions if it.producer for loop in it.all_loops()]
    return capture_of(*((program, file_offset(program, header)) for header in headers))


def mapped(program, *given, **options):
    return map_code(capture_of_loops(program), given_remarks=check_given(given), **options)


def remarks_of(code, name):
    return next(it.remarks for it in code.functions if it.function.name == name)


def outcomes(code, name):
    """The cause of each loop's first remark, or "vectorised"."""
    first = {it.loop: it for it in reversed(remarks_of(code, name))}
    return {"vectorised" if it.is_vectorised else it.cause for it in first.values()}


def move_in_time(path, seconds):
    moved_s = os.path.getmtime(path) + seconds
    os.utime(path, (moved_s, moved_s))
