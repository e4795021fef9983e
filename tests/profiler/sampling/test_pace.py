import os
import subprocess

from pytest import approx

from profile_codelet.profiler.sampling import pace
from tests.support.cli import record_json
from tests.support.programs import build


def test_the_work_is_timed_on_the_threads_cpu_and_the_visitor_is_free_again(monkeypatch):
    allowed, visited = os.sched_getaffinity(0), []

    def time_burst_ns():
        visited.append(os.sched_getaffinity(0))
        return 120

    monkeypatch.setattr(pace, "time_burst_ns", time_burst_ns)
    monkeypatch.setattr(pace, "INTERVAL_S", 0)
    pacer = pace.Pacer()
    command = ["taskset", "-c", str(max(allowed)), "cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as cat:
        cat.stdin.write(b"\n")
        cat.stdout.readline()
        for _ in range(5):
            assert pacer.pace() is None
            pacer.visit(cat.pid, cat.pid)
    pacer.visit(cat.pid, cat.pid)
    assert visited == [{max(allowed)}] * 5
    assert os.sched_getaffinity(0) == allowed
    assert (pacer.pace().work_ns, pacer.pace().error) == (approx(120), 0)


def pace_of(readings_ns):
    pacer = pace.Pacer()
    for reading_ns in readings_ns:
        pacer.add(reading_ns, 0.1)
    return pacer.pace()


def test_half_the_time_at_half_the_speed_takes_a_third_longer():
    spell, flicker = pace_of([100] * 50 + [200] * 50), pace_of([100, 200] * 50)
    assert spell.work_ns == flicker.work_ns == approx(400 / 3)
    assert spell.error < 0.01 < flicker.error


def test_a_recording_has_its_pace(tmp_path):
    export = record_json(tmp_path, build("report/before.c", "-O1", "-g"), "600000")
    assert export["runs"][0]["pace"]["work_ns"] > 0
