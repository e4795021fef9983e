"""What a checkpoint has analysed is used again, and changes no result."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing

import pytest

from profile_codelet.drivers.record.known_code import KnownCodeFile
from profile_codelet.profiler.analysis.codemap.mapping import map_code
from profile_codelet.profiler.binary.binary import Binary
from tests.support.sampled import child_named, launched, program, running, wait_for_cpu, wait_until

TELLING_RECORDER = """
import os, sys
from profile_codelet.drivers import cli
from profile_codelet.drivers.record import checkpoints
from profile_codelet.profiler.binary.binary import Binary
checkpoints._FIRST_PAUSE_S, recorder, analyse = 0.5, os.getpid(), Binary._analyse
def tell(self, parts):
    print("final" if os.getpid() == recorder else "checkpoint", parts[0].symbol, flush=True)
    return analyse(self, parts)
Binary._analyse = tell
cli.main()
"""


@pytest.fixture
def file():
    with closing(KnownCodeFile()) as opened:
        yield opened


def test_the_interpreter_is_mapped_alike_with_and_without_it(file, monkeypatch):
    work = "import json\nfor n in range(300): json.loads(json.dumps(list(range(5000))))"
    with launched(sys.executable, "-c", work, calls=True) as session:
        session.wait()
        capture = session.finish()
        fresh = map_code(capture, known=(known := file.read()))
        file.write(known)
        analysed, analyse = [], Binary._analyse
        monkeypatch.setattr(
            Binary, "_analyse", lambda it, parts: analysed.append(it) or analyse(it, parts)
        )
        assert map_code(capture, known=file.read()) == fresh
    assert len(fresh.functions) > 20
    assert not [it for it in analysed if it.image.version and not it.warnings]


def test_another_build_at_the_same_path_is_analysed_anew(tmp_path):
    known, ranges = {}, []
    for flags in ((), ("-O0",)):
        shutil.copy(program("phases", *flags), tmp_path / "new")
        with launched((tmp_path / "new").rename(tmp_path / "app"), 0.2, 0) as session:
            session.wait()
            capture = session.finish()
            code = map_code(capture, known=known)
            assert code == map_code(capture)
        ranges += (it.function.ranges for it in code.functions if it.function.name == "early")
    assert ranges[0] != ranges[1]
    assert [path for path, _ in known].count(str(tmp_path / "app")) == 2


def test_a_write_that_was_cut_short_counts_as_none(file):
    known = {("/app", (n, n, n)): None for n in range(50)}
    file.write(known)
    assert file.read() == known
    for size in reversed(range(file._file.tell())):
        file._file.truncate(size)
        assert file.read() == {}


def test_the_final_report_takes_over_from_a_checkpoint(tmp_path):
    export = tmp_path / "r.json"
    command = ["record", "-o", export, "--", program("phases"), 200, 0]
    with running(sys.executable, "-c", TELLING_RECORDER, *command, stderr=subprocess.DEVNULL) as it:
        pid = child_named(it.pid, "phases")
        try:
            wait_for_cpu(pid, 0.2)
            wait_until(export.exists, patience_s=120)
        finally:
            os.kill(pid, signal.SIGKILL)
        told = it.stdout.read().splitlines()
    assert [line for line in told if line.endswith(" early")] == ["checkpoint early"]
    assert json.loads(export.read_text())["rows"][0]["name"] == "early"
