"""Runs the tasks of whole calls in another program: one with sanitizers, or for another CPU."""

import contextlib
import os
import struct
import subprocess
from unittest import mock

import numpy as np

from profile_codelet.codelets.calls import tasks
from profile_codelet.codelets.calls.workspaces import NOTHING


class Remote:
    """An extension, a workspace and its crew in one. fixtures/codelets/serve_tasks.h answers."""

    def __init__(self, process):
        self._process = process
        self.crew = self

    def task(self, name, plan):
        return name, *self._ask(name, plan, 0, *[NOTHING] * 5)[1:]

    def areas(self, shared_floats, threads, scratch_floats):
        return tuple(
            np.full(dims, np.nan, np.float32) for dims in (shared_floats, (1, scratch_floats))
        )

    def run(self, name, plan, items, threads, *arrays):
        return bool(self._ask(name, plan, items, *arrays)[0])

    def _ask(self, name, plan, items, *arrays):
        parts = f"{name}\0".encode(), plan, struct.pack("<q", items), *(a.tobytes() for a in arrays)
        self._process.stdin.write(b"".join(struct.pack("<q", len(part)) + part for part in parts))
        self._process.stdin.flush()
        answer = self._process.stdout.read(24)
        assert len(answer) == 24, self._process.stderr.read().decode()
        for array in arrays[2:]:
            array.flat = np.frombuffer(self._process.stdout.read(array.nbytes), array.dtype)
        return struct.unpack("<3q", answer)


@contextlib.contextmanager
def tasks_run_by(command):
    # The leak checker needs ptrace, which containers often forbid.
    env = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*command, "tasks"], env=env, **pipes) as process:
        remote = Remote(process)
        with (
            mock.patch.object(tasks, "load_build", return_value=remote),
            mock.patch.object(tasks, "take_workspace", return_value=contextlib.nullcontext(remote)),
        ):
            yield
