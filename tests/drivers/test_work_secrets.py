"""Sampled registers and stacks may hold secrets. Nothing that is kept or shown may."""

import base64
import gzip
import os
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from profile_codelet.profiler.storage.profile_file import load_profile
from tests.support.cli import run_cli
from tests.support.counted_work import loop_work
from tests.support.programs import build
from tests.support.sampled import BOTH_SAMPLERS, launched, wait_until

SECRET = 0x5EC2E7_D1CE_B0A7F1
WORD = struct.pack("=Q", SECRET)
FORMATS = ("profile", "json", "csv", "md", "html", "folded", "speedscope")
HURRIED_COMMAND = """
from profile_codelet.drivers import cli
from profile_codelet.drivers.record import checkpoints, recorder
checkpoints._FIRST_PAUSE_S, recorder._WORK_IN_CHECKPOINTS_AFTER_S = 1.0, {work_after_s}
cli.main()
"""


def keeping_the_secret(folder, seconds):
    """It comes from a file, since the command line is kept."""
    source = folder / "secret"
    source.write_text(str(SECRET))
    return "sh", "-c", 'exec "$0" $1 < "$2"', build("work/secret.c", "-O2", "-g"), seconds, source


def spellings():
    yield from (WORD, WORD.hex().encode(), b"%d" % SECRET, b"%x" % SECRET, b"%X" % SECRET)
    yield from (b"%d" % (SECRET >> 32), b"%d" % (SECRET & 0xFFFFFFFF), repr(float(SECRET)).encode())
    for shift in range(3):
        yield base64.b64encode((2 * WORD)[shift : shift + 9])


def assert_holds_no_secret(content):
    if content.startswith(b"profile-codelet profile"):
        content = gzip.decompress(content.partition(b"\n")[2])
    assert [it for it in spellings() if it in content] == []


def checkpoint_of(folder, work_after_s):
    saved, script = folder / "run.profile", HURRIED_COMMAND.format(work_after_s=work_after_s)
    command = ["record", "-o", saved, "--", *keeping_the_secret(folder, 100)]
    arguments = [sys.executable, "-c", script, *map(str, command)]
    with subprocess.Popen(arguments, start_new_session=True) as recorder:
        try:
            wait_until(lambda: saved.exists() and is_analysed(saved), patience_s=90)
        finally:
            os.killpg(recorder.pid, 9)
    return saved


def is_analysed(path):
    return not load_profile(path).runs[0].trace.code.is_postponed


@BOTH_SAMPLERS
def test_the_samples_do_hold_it(tmp_path, sampler):
    with launched(*keeping_the_secret(tmp_path, 0.3), sampler=sampler) as session:
        assert session.wait(100)
        bursts = session.finish().states.bursts
    states = [state for burst in bursts for state in burst.states if state.frames]
    assert any(WORD in it.stack and WORD in it.frames[0].registers for it in states)


@BOTH_SAMPLERS
def test_no_output_and_no_kept_file_holds_it(tmp_path, sampler):
    outputs = [tmp_path / f"run.{suffix}" for suffix in FORMATS]
    options = ["--calls", "--sampler", sampler, *(f"--output={path}" for path in outputs)]
    recorded = run_cli("record", *options, "--", *keeping_the_secret(tmp_path, 0.7), check=True)
    assert loop_work(load_profile(outputs[0]), "work").trips == 10_000_000
    kept = [path for path in Path(os.environ["XDG_CACHE_HOME"]).rglob("*") if path.is_file()]
    assert kept
    for path in outputs + kept:
        assert_holds_no_secret(path.read_bytes())
    assert_holds_no_secret((recorded.stderr + run_cli("annotate", check=True).stdout).encode())


@pytest.mark.parametrize("has_work", [False, True])
def test_no_checkpoint_holds_it(tmp_path, has_work):
    saved = checkpoint_of(tmp_path, work_after_s=0 if has_work else 120)
    profile = load_profile(saved)
    assert not profile.runs[0].trace.subject.complete
    assert (loop_work(profile, "work") is not None) == has_work
    assert any("after two minutes" in it for it in profile.runs[0].warnings) != has_work
    assert_holds_no_secret(saved.read_bytes())
