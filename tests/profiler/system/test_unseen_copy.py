import contextlib
import os
import signal

from profile_codelet.profiler.system import procfs
from profile_codelet.profiler.system.unseen import copy


def test_a_copy_that_is_stuck_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(copy, "_MOST_IDLE_LOOKS", 2)

    def work():
        if not (tmp_path / "tried").exists():
            (tmp_path / "tried").touch()
            signal.pause()
        (tmp_path / str(os.getpid())).touch()

    stuck, second = copy.run_in_copy(work, contextlib.nullcontext())
    assert set(os.listdir(tmp_path)) == {"tried", str(second)}
    assert not {stuck, second} & procfs.child_ids(os.getpid())
