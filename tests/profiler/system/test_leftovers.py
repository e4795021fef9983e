"""What a kill leaves behind goes with the next run, and nothing else does."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from profile_codelet.profiler.system.files import write_atomically
from tests.support.cli import COMMAND

RUNTIMES = """
from profile_codelet.profiler.runtimes.registry import Runtimes
runtimes = Runtimes()
print(runtimes.folder, flush=True)
"""
HELD_WRITE = """
import pathlib, sys
from profile_codelet.profiler.system.files import write_atomically
def hold(event, arguments):
    if event == "os.rename":
        print(arguments[0], flush=True)
        input()
sys.addaudithook(hold)
write_atomically(pathlib.Path(sys.argv[1]), b"held")
"""


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))


@contextmanager
def running(*command):
    """Gives the first line that it prints, and kills all its processes at once."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True, start_new_session=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def left_by_a_kill(code, *arguments):
    with running(sys.executable, "-c", code + "input()", *arguments) as path:
        assert os.path.exists(path)
    return path


def next_run():
    subprocess.run([sys.executable, "-c", RUNTIMES + "runtimes.close()"], check=True)


def of_another_host(path):
    head, _, tail = path.rpartition("pc")
    return f"{head}pc{int(tail[:8], 16) ^ 1:08x}{tail[8:]}"


def test_a_recording_keeps_its_folder_until_it_is_killed(tmp_path):
    program = 'touch "$PROFILE_CODELET_JIT_JOURNALS/mine"; echo $PROFILE_CODELET_JIT_JOURNALS; cat'
    with running(*COMMAND, "record", "--", "sh", "-c", program) as folder:
        next_run()
        assert os.listdir(folder) == ["mine"]
    assert os.path.exists(folder)
    # A process that was killed lets go of its lock a moment later.
    for _ in range(20):
        next_run()
        if not os.listdir(tmp_path):
            break
    assert os.listdir(tmp_path) == []


def test_links_and_other_hosts_folders_are_left_alone(tmp_path):
    (precious := tmp_path / "precious").mkdir()
    (precious / "thesis").touch()
    folder = left_by_a_kill(RUNTIMES)
    os.symlink(precious, f"{folder}/link")
    os.mkdir(foreign := of_another_host(folder))
    os.utime(foreign, (0, 0))
    os.symlink(precious, link := folder[:-12] + "0" * 12)
    next_run()
    assert set(map(str, tmp_path.iterdir())) == {str(precious), foreign, link}
    assert os.listdir(precious) == ["thesis"]


def test_another_users_folder_is_left_alone():
    folder = left_by_a_kill(RUNTIMES)
    try:
        os.chown(folder, os.geteuid() + 1, -1)
    except OSError:
        pytest.skip("only root can give a folder away")
    next_run()
    assert os.path.exists(folder)


def test_without_a_temporary_folder_the_cache_serves_or_nothing_does(tmp_path, monkeypatch):
    code = f"import tempfile; tempfile.tempdir = '/proc'\n{RUNTIMES}runtimes.close()"
    for cache, parent in [(tmp_path, tmp_path), ("/proc", os.devnull)]:
        monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
        assert subprocess.check_output([sys.executable, "-c", code], text=True).startswith(
            str(parent)
        )
    assert os.listdir(tmp_path / "profile-codelet") == []


def test_a_draft_goes_once_its_writer_is_dead(tmp_path):
    with running(sys.executable, "-c", HELD_WRITE, tmp_path / "first.json") as draft:
        write_atomically(tmp_path / "second.json", b"")
        assert os.path.exists(draft)
    write_atomically(tmp_path / "second.json", b"")
    assert os.listdir(tmp_path) == ["second.json"]


def test_another_hosts_draft_goes_when_it_is_old_and_another_programs_never(tmp_path):
    draft = left_by_a_kill(HELD_WRITE, tmp_path / "run.json")
    os.rename(draft, foreign := of_another_host(draft))
    (other := tmp_path / ".run.json.0123456789ab.tmp").touch()
    write_atomically(tmp_path / "run.json", b"")
    assert os.path.exists(foreign)
    for path in (foreign, other):
        os.utime(path, (0, 0))
    write_atomically(tmp_path / "run.json", b"")
    assert set(os.listdir(tmp_path)) == {"run.json", other.name}
