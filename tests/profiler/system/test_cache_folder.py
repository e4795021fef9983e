"""The cache folder and all in it are the user's alone."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from profile_codelet.profiler.machine.probe import probe_machine
from profile_codelet.profiler.machine.store import save_machine
from tests.support.cli import run_cli
from tests.support.numba_programs import NUMBA_FIXTURES, environment

SEARCH = ("--repeat", "1", "--confirm", "8")
SMALL = ("--shape", "1,8,8,6,6,3,3")
TUNE_PROGRAM = ("tune", "--param", "A=1,2", *SEARCH, "--", "true", "{A}")


@pytest.fixture
def cache():
    return Path(os.environ["XDG_CACHE_HOME"], "profile-codelet")


def assert_private(cache, *patterns):
    for pattern in patterns:
        assert list(cache.glob(pattern)), pattern
    modes = {path: stat.S_IMODE(path.stat().st_mode) for path in (cache, *cache.rglob("*"))}
    assert modes == {path: 0o700 if path.is_dir() else 0o600 for path in modes}


@pytest.mark.parametrize("umask", [0, 0o277], ids=oct)
@pytest.mark.parametrize(
    ("args", "made"),
    [
        (("record", "--", "true"), "last.profile"),
        (("tune", "cache_block_conv_fp", *SMALL, "--trials", "1", *SEARCH), "tuned/*.json"),
        (TUNE_PROGRAM, "searches/*.jsonl"),
    ],
    ids=["record", "tune a codelet", "tune a program"],
)
def test_whichever_command_makes_it(cache, args, made, umask):
    done = run_cli(*args, umask=umask)
    assert done.returncode == 0, done.stderr
    assert_private(cache, made)


def test_a_probe(cache):
    machine, usual = probe_machine(0.2), os.umask(0)
    try:
        save_machine(machine)
    finally:
        os.umask(usual)
    assert_private(cache, "machine-*.json")


def test_a_journal_that_was_set_aside_but_not_one_that_the_user_names(cache, tmp_path):
    for options in (), (), ("--journal", tmp_path / "named"):
        assert run_cli("tune", *options, *TUNE_PROGRAM[1:], umask=0o022).returncode == 0
    assert_private(cache, "searches/*.old")
    assert stat.S_IMODE((tmp_path / "named").stat().st_mode) == 0o644


def test_numbas_code_while_the_program_keeps_its_umask(cache, tmp_path):
    for name in ("cached.py", "scale.py"):
        shutil.copy(NUMBA_FIXTURES / name, tmp_path)
    script, env = tmp_path / "cached.py", environment()
    script.write_text(script.read_text() + "\nopen(__file__ + '.out', 'w').close()\n")
    subprocess.run([sys.executable, script], env=env, check=True, capture_output=True)
    (tmp_path / "cached.py.out").unlink()
    assert run_cli("record", "--", sys.executable, script, env=env, umask=0).returncode == 0
    assert_private(cache, "numba/*/*.nbc", "numba/*/*.nbi")
    assert stat.S_IMODE((tmp_path / "cached.py.out").stat().st_mode) == 0o666


@pytest.mark.parametrize("root_mode", [0o755, 0o700], ids=oct)
@pytest.mark.parametrize("args", [("record", "--", "true"), TUNE_PROGRAM, ("doctor",)], ids=str)
def test_what_an_earlier_version_left_open_is_closed(cache, args, root_mode):
    left = ("last.profile", "machine-0.json", "tuned/a.json", "numba/b/c.nbc")
    for path in (cache / name for name in left):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    for path in cache.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    (cache / "numba/b").chmod(0o700)
    cache.chmod(root_mode)
    assert run_cli(*args).returncode == 0
    assert_private(cache, *left)


def test_what_a_link_in_it_points_at_is_left_alone(cache, tmp_path):
    (cache / "tuned").mkdir(parents=True)
    (tmp_path / "shared").touch()
    for path in (cache, cache / "tuned", tmp_path, tmp_path / "shared"):
        path.chmod(0o755)
    (cache / "link").symlink_to(tmp_path)
    (cache / "tuned/link").symlink_to(tmp_path / "shared")
    assert run_cli("record", "--", "true").returncode == 0
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (cache, tmp_path, tmp_path / "shared")]
    assert modes == [0o700, 0o755, 0o755]


@pytest.mark.parametrize("args", [("record", "--", "true"), TUNE_PROGRAM], ids=str)
def test_a_folder_that_cannot_be_made_is_no_error(monkeypatch, tmp_path, args):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file/below"))
    done = run_cli(*args)
    assert done.returncode == 0, done.stderr
