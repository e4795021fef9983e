"""Records the scripts of fixtures/python, which time their own lines."""

import json
import os
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest

from profile_codelet.drivers import profiles
from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.profiler.model.profile import Profile
from tests.support.programs import build
from tests.support.sampled import launched
from tests.support.tools import FIXTURES, missing

SCRIPTS = FIXTURES / "python"
# The native code that only one line of a script runs.
TWO_LIBRARIES = {"crypto": "libcrypto", "zlib": r"libz\.| adler32"}
POOLS = {"dgemm": " dgemm_", "sgemm": " sgemm_", "openmp": "in_team", "sleeps": "helper_work"}


def marked_lines(script):
    """The number of each line that ends in `# line: NAME`."""
    lines = enumerate((SCRIPTS / script).read_text(encoding="utf-8").splitlines(), 1)
    return {found[1]: n for n, text in lines if (found := re.search(r"# line: (\w+)$", text))}


def pools_library():
    return build("python/pools.c", "-O1", "-g", "-shared", "-fPIC", "-fopenmp", "-pthread")


def other_python(version):
    """From the folder that .ci/run fills, with an environment for each version."""
    path = Path(os.environ.get("PROFILE_CODELET_PYTHONS", "/none"), version, "bin", "python")
    if not path.exists():
        give_up = missing if os.uname().machine == "x86_64" else pytest.skip
        give_up(f"$PROFILE_CODELET_PYTHONS/{version} has no Python")
    return path


class Recorded(NamedTuple):
    script: str
    profile: Profile
    output: str

    @property
    def run(self):
        return self.profile.runs[0]

    @property
    def timed_s(self):
        return json.loads(self.output)

    def line(self, name):
        key = str(SCRIPTS / self.script), marked_lines(self.script)[name]
        return next(it for it in self.run.python.lines if (it.file, it.line) == key)

    def seconds(self, name, part="share_pct"):
        return getattr(self.line(name), part) / 100 * self.run.cpu_s

    def native_by_line(self, pattern):
        """The shares of the rows whose `module function` matches, by the name of each line."""
        names = {number: name for name, number in marked_lines(self.script).items()}
        shares = Counter()
        for line in self.run.python.lines:
            for part in line.rows:
                row = self.profile.rows[part.row]
                if re.search(pattern, f"{row.module} {row.function}"):
                    shares[names.get(line.line)] += part.share_pct
        return shares

    def under_right_line(self, patterns):
        """Of all the time of each line's own native code, the share that lies under that line."""
        right = sum(self.native_by_line(pattern)[name] for name, pattern in patterns.items())
        functions = (it for it in self.profile.rows if it.kind == "function")
        anywhere = "|".join(patterns.values())
        found = (it for it in functions if re.search(anywhere, f"{it.module} {it.function}"))
        return right / sum(it.runs[0].inclusive_pct for it in found)


def record_script(script, *arguments, python=(sys.executable,), env=None, **settings):
    """In this process, and without the diagnosis, which is quicker than the command."""
    settings.setdefault("work", False)
    with tempfile.NamedTemporaryFile("r") as output:
        command = ["sh", "-c", 'exec "$@" > "$0"', output.name, *python, SCRIPTS / script]
        with launched(*command, *arguments, env={**os.environ, **(env or {})}, **settings) as it:
            assert it.wait(100)
            capture = it.finish()
            assert it.exit_status == 0
            trace = profiles.trace_of(capture, profiles.subject(script))
        return Recorded(script, single_profile(trace), output.read())
