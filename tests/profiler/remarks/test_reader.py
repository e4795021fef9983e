"""Files as people save them, and bad ones."""

import gzip
import os
import random

import pytest

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.remarks import reader
from profile_codelet.profiler.remarks.build_log import read_build_log
from profile_codelet.profiler.remarks.gcc_messages import reason_of
from profile_codelet.profiler.remarks.given import check_given
from profile_codelet.profiler.remarks.reader import read_remarks
from tests.support.remarks import CLANG_LOG, RECORD, compile_in, copy_source

WANTED = {"length", "sum"}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("remarks")
    copy_source("small.c", folder)
    of_gcc = compile_in(folder, f"gcc {RECORD} -fopt-info-vec-all -c small.c")
    of_clang = compile_in(folder, f"clang {RECORD} {CLANG_LOG} -fcolor-diagnostics -c small.c")
    packed = (folder / "small.c.opt-record.json.gz").read_bytes()
    return {
        "gzip": packed,
        "json": gzip.decompress(packed),
        "yaml": (folder / "small.opt.yaml").read_bytes(),
        "gcc": of_gcc.encode(),
        "clang": of_clang.encode(),
    }


@pytest.fixture
def read(tmp_path):
    def decisions_in(data):
        (tmp_path / "remarks").write_bytes(data)
        return read_remarks(tmp_path / "remarks", WANTED).decisions

    return decisions_in


@pytest.mark.parametrize("kind", ["json", "yaml", "gcc", "clang"])
def test_as_windows_saves_it(samples, read, kind):
    expected = read(samples[kind])
    assert len(expected) == 2
    assert read(samples[kind].decode().replace("\n", "\r\n").encode("utf-16")) == expected


@pytest.mark.parametrize("prefix", ["2026-01-02T03:04:05.678Z ", "[12:00:01] ", "#8 0.512 ", "> "])
@pytest.mark.parametrize("kind", ["gcc", "clang"])
def test_lines_with_a_prefix(samples, read, kind, prefix):
    lines = samples[kind].splitlines(keepends=True)
    assert read(b"".join(prefix.encode() + line for line in lines)) == read(samples[kind])


def test_a_log_pasted_from_a_web_page(samples, read):
    pasted = samples["clang"].replace(b" ", "\N{NO-BREAK SPACE}".encode())
    assert read(pasted) == read(samples["clang"])


def test_a_parallel_build_does_not_lend_one_unit_the_reason_of_another():
    log = (
        "a.c:7:3: remark: loop not vectorized: cannot prove it is safe to reorder memory "
        "operations [-Rpass-analysis=loop-vectorize]\n"
        "b.c:9:3: remark: loop not vectorized [-Rpass-missed=loop-vectorize]\n"
    )
    causes = {it.location.file: it.reasons[0].cause for it in read_build_log(log).decisions}
    assert causes == {"a.c": "aliasing", "b.c": "other"}


@pytest.mark.parametrize(
    ("message", "text", "cause"),
    [
        (
            "not vectorized: compilation time alias: _1 = *_2;",
            "compilation time alias",
            "dependence",
        ),
        ("reduction: unsafe fp math optimization", "reduction: unsafe fp math", "reduction"),
        ("reduction: not commutative/associative", "reduction: not commutative", "other"),
        ("not vectorized: data ref analysis failed _3 = *dependence_1;", "data ref", "access"),
        (
            "not vectorized: relevant stmt not supported: cost_1 = gather_2 / 3;",
            "relevant",
            "other",
        ),
    ],
)
def test_a_cause_comes_from_the_words_and_not_from_the_users_names(message, text, cause):
    reason = reason_of(message, None)
    assert (reason.text[: len(text)], reason.cause, "=" in reason.text) == (text, cause, False)


@pytest.mark.parametrize("kind", ["gzip", "json", "yaml", "gcc", "clang"])
def test_damage_is_refused_or_read_past(samples, read, kind):
    chance = random.Random(0)
    for _ in range(25):
        data = bytearray(samples[kind])
        for _ in range(4):
            data[chance.randrange(len(data))] = chance.choice(b"\0\xff\n:{'9 ")
        try:
            assert len(read(data)) <= 3
        except UserError as error:
            message = str(error)
            assert "remarks" in message


@pytest.mark.parametrize("kind", ["gzip", "json", "yaml"])
def test_a_record_that_was_cut_short(samples, read, kind):
    with pytest.raises(UserError, match="damaged"):
        read(samples[kind][:-30])


@pytest.mark.parametrize("kind", ["gzip", "json", "yaml", "gcc"])
def test_a_large_file_is_refused_unread(samples, read, kind, monkeypatch):
    monkeypatch.setattr(reader, "MAX_RECORD_BYTES", 100)
    monkeypatch.setattr(reader, "MAX_LOG_BYTES", 100)
    monkeypatch.setattr(gzip.GzipFile, "read", None)
    with pytest.raises(UserError, match="more than the limit"):
        read(samples[kind])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (os.mkfifo, "not an ordinary file"),
        (os.mkdir, "holds no"),
        (lambda path: path.write_text("make: Nothing to be done.\n"), "has no remarks"),
        (lambda path: path.write_bytes(b"RMRK\1"), "bitstream"),
        (lambda path: path.write_bytes(gzip.compress(b"a log")), "unpack it"),
    ],
)
def test_a_bad_path_is_named_with_its_cause(tmp_path, make, cause):
    make(tmp_path / "given")
    with pytest.raises(UserError, match=f"given.*{cause}"):
        check_given([tmp_path / "given"])
