import os
import subprocess

from profile_codelet.profiler.sampling import pace
from tests.support.cli import record_json
from tests.support.programs import build


def test_the_work_is_timed_on_the_threads_cpu_and_the_visitor_is_free_again(monkeypatch):
    allowed, visited = os.sched_getaffinity(0), []
    readings_ns = iter([100, 120, 5000, 100, 140, 140])

    def time_burst_ns():
        visited.append(os.sched_getaffinity(0))
        return next(readings_ns)

    monkeypatch.setattr(pace, "time_burst_ns", time_burst_ns)
    monkeypatch.setattr(pace, "INTERVAL_S", 0)
    pacer = pace.Pacer()
    command = ["taskset", "-c", str(max(allowed)), "cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as cat:
        cat.stdin.write(b"\n")
        cat.stdout.readline()
        for _ in range(6):
            assert pacer.pace_ns is None
            pacer.visit(cat.pid, cat.pid)
    pacer.visit(cat.pid, cat.pid)
    assert visited == [{max(allowed)}] * 6
    assert os.sched_getaffinity(0) == allowed
    assert pacer.pace_ns == 120


def test_a_recording_has_its_pace(tmp_path):
    export = record_json(tmp_path, build("report/before.c", "-O1", "-g"), "600000")
    assert export["runs"][0]["pace_ns"] > 0
