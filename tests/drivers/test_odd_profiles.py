"""A saved profile is shown or refused with its cause, whatever numbers it holds."""

import gzip
import random
from dataclasses import replace
from functools import partial

import pytest

from profile_codelet import UserError, load
from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.profiler.storage.profile_file import encode_profile, load_profile, load_traces
from tests.support import large_traces
from tests.support.cli import run_cli
from tests.support.memory_cap import cap_memory
from tests.support.profile_mutations import ABSURD_FLOATS, ABSURD_INTEGERS, Mutable, search
from tests.support.tools import FIXTURES

STORED = FIXTURES / "stored"
RANK = STORED / "version-1-rank-0.profile"


def with_samples(path, text, count):
    head, packed = RANK.read_bytes().split(b"\n", 1)
    before, mark, after = gzip.decompress(packed).partition(b'"samples":[')
    with path.open("wb") as file:
        file.write(head + b"\n")
        with gzip.GzipFile(fileobj=file, mode="wb", compresslevel=3) as body:
            body.writelines([before, mark, *[text] * count, after])
    return path


def test_an_absurd_number_is_refused_in_every_field(tmp_path):
    mutable, path, rng = Mutable(RANK), tmp_path / "odd.profile", random.Random(0)
    assert len(mutable.places) > 100
    for field, places in mutable.places.items():
        value = rng.choice(ABSURD_FLOATS if mutable.is_float(field) else ABSURD_INTEGERS)
        mutable.write(path, [rng.choice(places)], value)
        with pytest.raises(UserError, match="is damaged"):
            (load_traces if ".trace." in field and rng.random() < 0.5 else load_profile)(path)


def test_odd_values_that_pass_the_checks_break_no_report():
    assert list(search(0, 25, RANK)) == []


@pytest.mark.parametrize(
    ("name", "field", "value", "cause"),
    [
        ("codelet", "roofline.bandwidth_gb_s", 0.0, "no ceiling"),
        ("rank-0", "streams.stride_bytes", "null", "stride is missing"),
    ],
)
def test_what_longer_searches_found(tmp_path, name, field, value, cause):
    mutable = Mutable(STORED / f"version-1-{name}.profile")
    (places,) = (it for key, it in mutable.places.items() if key.endswith(field))
    mutable.write(tmp_path / "odd.profile", places, value)
    with pytest.raises(UserError, match=cause):
        load(tmp_path / "odd.profile")


def test_a_small_file_that_decodes_to_gigabytes_is_refused(tmp_path):
    path = with_samples(tmp_path / "big.profile", b"[0,0,0,1,0,0]," * 100_000, 70)
    for command in (["annotate"], ["report", "--merge"]):
        done = run_cli(*command, path, preexec_fn=cap_memory)
        assert done.returncode == 2
        assert "past the limit of 400 times its size" in done.stderr


def test_a_profile_too_large_for_the_memory_names_the_limit(tmp_path):
    rng = random.Random(0)
    groups = b"".join(b"[0,0,0,%d,0,0]," % rng.randrange(99) for _ in range(10_000))
    path = with_samples(tmp_path / "large.profile", groups, 150)
    done = run_cli("report", path, preexec_fn=partial(cap_memory, 256 << 20))
    assert done.returncode == 2
    assert "more than the limit of `ulimit -v`" in done.stderr


def test_slices_and_loops_cannot_multiply_to_gigabytes(tmp_path):
    profile = single_profile(large_traces.one_function(300))
    (run,) = profile.runs
    recording = run.trace.recording
    recording = replace(recording, serial_s=(0.0,) * 100_000, slice_s=recording.wall_s / 100_000)
    run = replace(run, trace=replace(run.trace, recording=recording))
    (tmp_path / "a.profile").write_bytes(encode_profile(replace(profile, runs=(run,))))
    with pytest.raises(UserError, match="30,000,000 figures"):
        load(tmp_path / "a.profile")
