"""Loops' shares against the program's own CPU clock."""

from tests.support.numba_accuracy import record_self_timed


def test_serial_and_parallel_loops_come_within_one_and_a_half_points(tmp_path):
    run = record_self_timed(tmp_path, "omp", cpu_s=2.5)
    assert len(run.loops) == 4
    for loop in run.loops:
        assert abs(loop.error_of_run_pct) < 1.5, loop
        assert abs(loop.error_of_loops_pct) < 1.5, loop
        assert loop.threads == (2 if "parallel" in loop.tag else 1)
    assert 0.8 < run.compiling_ratio < 1.2
