"""Samples the fixtures through a Session, and adds a capture up by function."""

import subprocess
import time
from collections import Counter
from contextlib import contextmanager

import pytest

from profile_codelet.profiler.analysis.codemap.mapping import map_code
from profile_codelet.profiler.sampling.session import Session
from profile_codelet.profiler.sampling.settings import Settings
from profile_codelet.profiler.system import procfs
from tests.support.programs import build

BOTH_SAMPLERS = pytest.mark.parametrize(
    "sampler", [pytest.param("perf", marks=pytest.mark.perf_events), "fallback"]
)


def program(name, *flags, **options):
    return build(f"sampling/{name}.c", "-O2", "-g", "-pthread", *flags, **options)


class Totals:
    """Make it while the session is open. The counters are by function name."""

    def __init__(self, capture, exit_status=None):
        self.recording, self.exit_status = capture.recording, exit_status
        code = map_code(capture, with_source=False)
        self.names = [code.functions[place.function].function.name for place in code.places]
        self.cpu_s, self.elapsed_s, self.module_s = Counter(), Counter(), Counter()
        for sample in self.recording.samples:
            module = self.recording.modules[self.recording.frames[sample.frame].module]
            self.cpu_s[self.names[sample.frame]] += sample.cpu_s
            self.elapsed_s[self.names[sample.frame]] += sample.elapsed_s
            self.module_s[module.kind] += sample.cpu_s
        self.total_s = self.cpu_s.total()

    def threads_in(self, name):
        samples = self.recording.samples
        return {self.recording.threads[s.thread] for s in samples if self.names[s.frame] == name}

    def stacks(self):
        """CPU time by the names of a stack, leaf first, followed by how it ends."""
        stacks = Counter()
        for sample in self.recording.samples:
            path, frame = [], sample.frame
            while frame >= 0:
                path.append(self.names[frame])
                frame = self.recording.frames[frame].caller
            stacks[*path, frame] += sample.cpu_s
        return stacks

    def under_s(self, name):
        return sum(time_s for stack, time_s in self.stacks().items() if name in stack)


@contextmanager
def launched(*command, env=None, **settings):
    with Session(Settings(**settings)) as session:
        session.launch([str(word) for word in command], env)
        yield session


@contextmanager
def attached(pid, **settings):
    with Session(Settings(**settings)) as session:
        session.attach(pid)
        yield session


def sample(*command, **options):
    with launched(*command, **options) as session:
        assert session.wait(100)
        return Totals(session.finish(), session.exit_status)


def so_far(session):
    session.catch_up()
    return session.capture()


def assert_adds_up(found, burnt_s):
    """Besides its own work, a program pays for dropping its copy of the test process at exec."""
    assert 0.97 * burnt_s <= found.total_s <= 1.03 * burnt_s + 3 * sample("true").total_s


@contextmanager
def running(*command, **options):
    """A program that has printed `ready`. It is killed at the end."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([str(word) for word in command], **pipes, **options) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            yield process
        finally:
            process.kill()


def child_named(pid, name):
    return next((c for c in procfs.child_ids(pid) if procfs.stat(c).name == name), None)


def wait_until(condition, patience_s=60):
    deadline_s = time.monotonic() + patience_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.01)
    return result


def wait_for_cpu(pid, seconds):
    wait_until(lambda: procfs.process_cpu_ns(pid) > seconds * 1e9)
