import gzip
import json
import os
import random
import stat

import pytest

from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.storage import profile_file
from profile_codelet.profiler.storage.profile_file import encode_profile, load_profile
from profile_codelet.profiler.system.files import write_atomically
from tests.support.traces import nest_trace

FIRST_LINE = b"profile-codelet profile 1\n"
PROFILE = single_profile(nest_trace())
SAVED = encode_profile(PROFILE)


def load(tmp_path, content):
    path = tmp_path / "run.profile"
    path.write_bytes(content)
    return load_profile(path)


def edited(edit):
    data = json.loads(gzip.decompress(SAVED.removeprefix(FIRST_LINE)))
    edit(data)
    return FIRST_LINE + gzip.compress(json.dumps(data).encode())


def test_a_profile_comes_back_whole(tmp_path):
    assert load(tmp_path, SAVED) == PROFILE


def test_names_that_are_not_utf8_are_saved(tmp_path):
    saved = encode_profile(single_profile(nest_trace(module=os.fsdecode(b"caf\xe9"))))
    assert load(tmp_path, saved).rows[0].module == "caf\\udce9"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\x7fELF\x02\x01", "not a saved profile"),
        (b'{"schema": 1}', "JSON export"),
        (SAVED.replace(b"profile 1\n", b"profile 2\n"), "version 2, from a newer"),
        (SAVED.replace(b"\n", b"\r\n"), "line ends"),
        (SAVED[:-8] + bytes(8), "damaged"),
        (FIRST_LINE + gzip.compress(b'{"x":' + b"[" * 1_000_000), "nested"),
        (FIRST_LINE + gzip.compress(b'{"runs": 3}'), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_its_cause(tmp_path, content, cause):
    with pytest.raises(UserError, match=cause):
        load(tmp_path, content)


def test_a_file_cut_anywhere_is_truncated(tmp_path):
    for length in [*range(1, 40), *random.Random(0).sample(range(len(SAVED)), 40), len(SAVED) - 1]:
        with pytest.raises(UserError, match="truncated"):
            load(tmp_path, SAVED[:length])


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(profile_file, "MOST_UNPACKED_MIB", 1)
    with pytest.raises(UserError, match="limit of 1 MiB"):
        load(tmp_path, FIRST_LINE + gzip.compress(b" " * (2 << 20)))


def set_in(*path_and_value):
    *path, last, value = path_and_value

    def edit(data):
        for step in path:
            data = data[step]
        data[last] = value

    return edit


RECORDING = ("runs", 0, "trace", "recording")


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (set_in(*RECORDING, "samples", 0, 2, 99), "frame is missing"),
        (set_in(*RECORDING, "samples", 0, 0, 5), "thread is missing"),
        (set_in(*RECORDING, "frames", 0, 2, 0), "circular"),
        (set_in(*RECORDING, "slice_s", 0), "time axis"),
        (set_in(*RECORDING, "slice_s", 1e-320), "slice_s cannot be 1e-320"),
        (set_in(*RECORDING, "slice_s", 1e-30), "slices miss its length"),
        (set_in(*RECORDING, "lost", -1), "lost cannot be -1"),
        (set_in("rows", 1, "runs", 0, "coverage_pct", -5.0), "coverage_pct cannot be -5"),
        (set_in("rows", 1, "name", "x" * (5 << 20)), "name is longer than the limit"),
        (set_in("rows", 1, "parent", 1), "out of order"),
        (set_in("rows", 1, "depth", 5000), "limit of 200"),
        (set_in("rows", 1, "runs", []), "lacks a run"),
        (set_in("runs", 0, "stacks", 0, 0, 99), "row is missing"),
    ],
)
def test_contradictions_are_found_on_loading(tmp_path, edit, cause):
    with pytest.raises(UserError, match=cause):
        load(tmp_path, edited(edit))


def test_replacing_a_file_keeps_its_mode_and_the_link_to_it(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to(target)
    write_atomically(link, b"new")
    assert (link.is_symlink(), target.read_text()) == (True, "new")
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link", "target"]
