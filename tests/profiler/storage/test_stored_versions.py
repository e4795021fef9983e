"""Files that released versions wrote. They are never written anew: users still have theirs."""

import gzip
import json
import shutil

import msgspec
import pytest

from profile_codelet.drivers.tuner import journal
from profile_codelet.profiler.storage import profile_file
from tests.support.cli import run_cli
from tests.support.tools import FIXTURES

STORED = FIXTURES / "stored"


def assert_keeps(now, then, place="the file"):
    """Fields may have been added since."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_keeps(now[key], value, f"{place}.{key}")
    elif isinstance(then, list):
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_keeps(*pair, f"{place}[{index}]")
    else:
        assert now == then, place


def as_json(value):
    return json.loads(msgspec.json.encode(value))


@pytest.mark.parametrize("version", range(1, profile_file.VERSION + 1))
def test_a_saved_profile_opens_whole(version):
    path = STORED / f"version-{version}.profile"
    then = json.loads(gzip.decompress(path.read_bytes().partition(b"\n")[2]))
    assert_keeps(as_json(profile_file.load_profile(path)), then)
    assert "sums.c:12-13" in run_cli("report", path, path, check=True).stdout
    assert "total += a[i]" in run_cli("annotate", path, check=True).stdout


@pytest.mark.parametrize("version", range(1, journal.VERSION + 1))
def test_a_tuning_journal_opens_whole(version, tmp_path):
    path = shutil.copy(STORED / f"version-{version}.journal", tmp_path / "copy")
    header, *entries = map(json.loads, path.read_text().splitlines())
    with journal.Journal(path, header["search"]) as opened:
        opened.load()
        assert_keeps(as_json(opened.entries), entries)
