"""`report` on files that the real `perf record` wrote, against the real `perf report`."""

import os
import random
import re
import shutil
import struct
import subprocess

import pytest
import zstandard
from pytest import approx

from profile_codelet.drivers.profiles import open_profile
from profile_codelet.profiler.model.errors import UserError
from tests.support.cli import run_cli
from tests.support.exports import function_shares, report_json
from tests.support.memory_cap import cap_memory
from tests.support.permissions import require_perf_events
from tests.support.programs import build
from tests.support.tools import require

SOURCE = "report/two_phases.c"
SMALL_MEMORY_BYTES = 200 << 20


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """Perf keeps copies of binaries in ~/.debug."""
    monkeypatch.setenv("HOME", str(tmp_path))


def perf(*args, **options):
    require_perf_events()
    done = subprocess.run([require("perf"), *map(str, args)], stderr=subprocess.PIPE, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def perf_record(path, *options, program=None):
    program = program or build(SOURCE, "-O2", "-g", "-lm")
    perf("record", "-F", "2000", "--no-bpf-event", *options, "-o", path, program)
    return path


def shares_by_perf(path):
    options = ("--stdio", "--no-children", "-g", "none", "--sort", "sym")
    text = perf("report", "-i", path, *options, stdout=subprocess.PIPE).decode()
    first_event = text.split("# Samples:")[1]
    lines = re.findall(r"^ +([\d.]+)% +\[(.)\] (\S+)", first_event, re.MULTILINE)
    shares = {name: float(share) for share, mode, name in lines if mode == "."}
    return shares, sum(float(share) for share, mode, _ in lines if mode == "k")


@pytest.mark.parametrize(
    "options",
    [
        (),
        ("-z",),
        ("-g",),
        ("-e", "task-clock,page-faults"),
        ("--buildid-mmap", "-e", "cpu-clock:u"),
    ],
    ids=" ".join,
)
def test_function_shares_agree_with_perf_report(tmp_path, options):
    path = perf_record(tmp_path / "perf.data", *options)
    export = report_json(tmp_path, path)
    ours, (theirs, kernel_pct) = function_shares(export), shares_by_perf(path)
    for name in ("start_up", "steady_state", "syscall"):
        assert ours.get(name, 0) == approx(theirs.get(name, 0), abs=0.1)
    # Perf rounds each of the kernel's many functions on its own.
    assert ours.get("[kernel]", 0) == approx(kernel_pct, abs=0.3)
    assert 12 in {row["line"] for row in export["rows"] if row["kind"] == "loop"}


def test_the_piped_form_is_read(tmp_path):
    path = tmp_path / "piped.data"
    with path.open("wb") as file:
        perf("record", "--no-bpf-event", "-o", "-", build(SOURCE, "-O2", "-g", "-lm"), stdout=file)
    ours = function_shares(report_json(tmp_path, path))
    assert ours["start_up"] == approx(shares_by_perf(path)[0]["start_up"], abs=0.1)


def test_only_the_recorded_build_is_used(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    program = build(SOURCE, "-O2", "-g", "-lm", output=tmp_path / "elsewhere" / "app")
    path = perf_record(tmp_path / "perf.data", program=program)
    original = program.read_bytes()
    build(SOURCE, "-O0", "-g", "-lm", output=program)

    def sees_the_functions():
        return "start_up" in {row.name for row in open_profile(path).rows}

    assert sees_the_functions()  # from perf's cache
    shutil.rmtree(tmp_path / ".debug")
    assert not sees_the_functions()
    assert any("another build" in warning for warning in open_profile(path).runs[0].warnings)
    (tmp_path / "app").write_bytes(original)
    assert sees_the_functions()


@pytest.mark.parametrize(
    ("options", "cause"),
    [(("-e", "page-faults"), "does not measure time"), (("--threads",), "--threads")],
)
def test_a_variant_that_cannot_be_read_is_named(tmp_path, options, cause):
    path = perf_record(tmp_path / "perf.data", "-N", *options, program=require("true"))
    with pytest.raises(UserError, match=cause):
        open_profile(path)


def test_damage_gets_a_message_and_an_unfinished_file_is_read(tmp_path):
    path = perf_record(tmp_path / "perf.data", "-N")
    whole = path.read_bytes()
    for length in [9, 50, *random.Random(0).sample(range(104, len(whole) // 2), 10)]:
        path.write_bytes(whole[:length])
        with pytest.raises(UserError, match="truncated"):
            open_profile(path)
    path.write_bytes(b"2ELIFREP" + whole[8:])
    with pytest.raises(UserError, match="big-endian"):
        open_profile(path)
    # A killed perf leaves the size of the data at zero.
    path.write_bytes(whole[:48] + bytes(8) + whole[56 : len(whole) // 2])
    assert "did not finish" in open_profile(path).runs[0].warnings[0]


def capped_report(path):
    return run_cli("report", path, preexec_fn=lambda: cap_memory(SMALL_MEMORY_BYTES))


def with_data(path, *parts):
    """Puts records, or that many bytes of holes, after the samples. The features are dropped."""
    whole = path.read_bytes()
    start, size = struct.unpack_from("=QQ", whole, 40)
    with path.open("wb") as file:
        file.write(whole[: start + size])
        for part in parts:
            file.seek(part, os.SEEK_CUR) if isinstance(part, int) else file.write(part)
        end = file.truncate()
        file.seek(48)
        file.write(struct.pack("=Q16x32x", end - start))


def test_an_event_without_time_stamps_is_named(tmp_path):
    path = perf_record(tmp_path / "perf.data", "-N", "-e", "cpu-clock,task-clock/time=0/")
    with pytest.raises(UserError, match="one of its events has no time stamps"):
        open_profile(path)


def test_a_file_larger_than_the_memory_is_read_and_padding_is_named(tmp_path):
    path = perf_record(tmp_path / "perf.data", "-N")
    samples = open_profile(path).runs[0].samples
    # Records of a kind that perf may add one day, each as long as a record can be.
    with_data(path, *[struct.pack("=IHH", 200, 0, 65_528), 65_520] * (SMALL_MEMORY_BYTES // 65_000))
    done = capped_report(path)
    assert (done.returncode, done.stderr) == (0, "")
    assert f"{samples:,} samples" in done.stdout
    os.truncate(path, 3 << 30)
    done = capped_report(path)
    path.unlink()
    assert done.returncode == 2
    assert "MiB follow the end of the recording" in done.stderr


@pytest.mark.parametrize(
    ("record", "count"),
    [
        (struct.pack("=IHHQIIQQ", 9, 2, 40, 0x1000, 1, 1, 1, 1), 200_000),
        (struct.pack("=IHH", 68, 0, 8), 200_000),
    ],
    ids=["samples", "rounds"],
)
def test_compressed_records_cannot_unpack_without_end(tmp_path, record, count):
    path = perf_record(tmp_path / "perf.data", "-N", program=require("true"))
    packed = zstandard.compress(record * count)
    with_data(path, (struct.pack("=IHH", 81, 0, 8 + len(packed)) + packed) * 1000)
    with pytest.raises(UserError, match="unpacks past the limit"):
        open_profile(path)


def test_a_header_cannot_ask_for_gigabytes(tmp_path):
    path = perf_record(tmp_path / "perf.data", "-N", program=require("true"))
    content = bytearray(path.read_bytes())
    entry_bytes, first = struct.unpack_from("=QQ", content, 16)
    struct.pack_into("=QQ", content, first + entry_bytes - 16, 0, 3 << 30)
    path.write_bytes(content)
    os.truncate(path, 3 << 30)
    with pytest.raises(UserError, match="header passes the limit"):
        open_profile(path)


@pytest.mark.parametrize("kind", ["fp", "dwarf"])
def test_callers_agree_with_perf_report(tmp_path, kind):
    flags = ("-O1", "-g", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls", "-lm")
    program = build("code/libm_callers.c", "-pthread", *flags)
    path = perf_record(tmp_path / "perf.data", "--call-graph", kind, program=program)
    options = ("--stdio", "--children", "--no-inline", "-g", "none", "--sort", "sym")
    text = perf("report", "-i", path, *options, stdout=subprocess.PIPE).decode()
    theirs = {name: float(share) for share, name in re.findall(r"([\d.]+)% .* \[\.\] (\w+)", text)}
    rows = report_json(tmp_path, path)["rows"]
    ours = {row["name"]: row["runs"][0]["with_calls_pct"] for row in rows}
    assert ours["main"] > 30
    for name in ("main", "waves", "copies"):
        assert ours.get(name, 0) == approx(theirs.get(name, 0), abs=1)


def test_generated_code_reads_as_in_perf_report_before_and_after_perf_inject(tmp_path):
    jit = build("code/jit.c", "-O1", "-g", "-fno-stack-protector")
    raw, injected = tmp_path / "raw.data", tmp_path / "jit.data"
    recording = ("record", "-k", "1", "--no-bpf-event", "-o", raw, jit)
    perf(*recording, "jitdump", "rewritten", cwd=tmp_path)
    perf("inject", "--jit", "-i", raw, "-o", injected, cwd=tmp_path)
    export, (theirs, _) = report_json(tmp_path, injected), shares_by_perf(injected)
    for name in ("smooth", "scramble"):
        assert function_shares(export)[name] == approx(theirs[name], abs=0.1)
    loops = [row for row in export["rows"] if row["kind"] == "loop" and "jitted" in row["module"]]
    assert [(row["file"], row["line"]) for row in loops] == [("/nowhere/script.toy", 7)] * 3
    assert not any("jitted" in it or "build" in it for it in export["runs"][0]["warnings"])
    assert "a perf.data file does not hold" in str(
        report_json(tmp_path, raw)["runs"][0]["warnings"]
    )

    pid = int(perf(*recording, "map", "apart", stdout=subprocess.PIPE).split()[0])
    ours, (theirs, _) = function_shares(report_json(tmp_path, raw)), shares_by_perf(raw)
    os.unlink(f"/tmp/perf-{pid}.map")
    assert ours["jit.smooth"] == approx(theirs["jit.smooth"], abs=0.1)
