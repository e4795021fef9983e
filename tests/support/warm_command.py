"""Runs the command in a fork of a process that has already imported it.

The tests start the command hundreds of times, and its imports take longer than most of those runs.
"""

import atexit
import functools
import gc
import importlib
import json
import locale
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

MODULES = (
    "drivers.cli",
    "drivers.commands.codelet",
    "drivers.harness.run",
    "drivers.record.recorder",
    "profiler.analysis.codemap.mapping",
    "profiler.analysis.findings.diagnosis",
    "profiler.analysis.work.measure",
    "profiler.isa.x86" if os.uname().machine == "x86_64" else "profiler.isa.registers",
    "profiler.sampling.sources.perf.sampler",
    "reports.json.profile",
    "reports.terminal.profile",
)
# These variables take effect when a process starts.
START_UP_VARIABLES = ("PYTHON", "LANG", "LC_", "LD_", "OPENBLAS_", "MKL_")


def _start_up_part(env):
    names = env.keys() - {"PYTHONDONTWRITEBYTECODE"}
    return {name: env[name] for name in names if name.startswith(START_UP_VARIABLES)}


SERVERS_ENVIRONMENT = dict(os.environ)


def can_take(env):
    """Never in a benchmark, which must time the start too."""
    is_test = "PYTEST_CURRENT_TEST" in os.environ
    return is_test and _start_up_part(env) == _start_up_part(SERVERS_ENVIRONMENT)


def run(prefix, arguments, cwd, env):
    """As `subprocess.run` with captured text. `prefix` is a command that the server runs under."""
    server = _server(*prefix)
    with tempfile.TemporaryDirectory() as folder:
        outputs = [os.path.join(folder, name) for name in ("stdout", "stderr")]
        request = [arguments, os.path.abspath(cwd), dict(env), outputs]
        try:
            print(json.dumps(request), file=server.stdin, flush=True)
            status = int(server.stdout.readline())
        except BaseException:  # After a timeout it would give this answer to the next test.
            os.killpg(server.pid, signal.SIGKILL)
            _server.cache_clear()
            raise
        texts = [Path(path).read_text(locale.getencoding()) for path in outputs]
    return subprocess.CompletedProcess(arguments, status, *texts)


@functools.cache
def _server(*prefix):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [*prefix, sys.executable, "-P", __file__]
    server = subprocess.Popen(command, env=SERVERS_ENVIRONMENT, process_group=0, **pipes)
    atexit.register(server.communicate)
    return server


def _become_the_command(arguments, cwd, env, outputs):
    for number, path in enumerate([os.devnull, *outputs]):
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND if number else os.O_RDONLY
        os.dup2(opened := os.open(path, flags, 0o600), number)
        os.close(opened)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = arguments
    runpy.run_module("profile_codelet", run_name="__main__", alter_sys=True)


def _serve():
    for name in MODULES:
        importlib.import_module(f"profile_codelet.{name}")
    gc.freeze()
    for line in sys.stdin:
        if not (pid := os.fork()):
            return _become_the_command(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
    return None


if __name__ == "__main__":
    _serve()
