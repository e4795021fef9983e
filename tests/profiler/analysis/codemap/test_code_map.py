"""From sampled offsets to functions, loops, sources and warnings."""

import os
import shutil

import pytest

from profile_codelet.profiler.analysis.codemap.mapping import map_code
from tests.support.binaries import capture_of, innermost_place, marked_lines
from tests.support.programs import build, run_compiler
from tests.support.tools import FIXTURES

SOURCE = "binary/nest.c"
INNER_LINE = marked_lines(SOURCE)["inlined"]


def mapped_kernel(program, **options):
    return map_code(capture_of(innermost_place(program, "kernel")), **options)


@pytest.fixture
def copy(tmp_path):
    return tmp_path / shutil.copy(FIXTURES / SOURCE, tmp_path)


def compiled(source, compiler="gcc"):
    run_compiler(compiler, source.name, "-O1", "-g", output="app", cwd=source.parent)
    return source.parent / "app"


def touch(path):
    later_s = os.path.getmtime(path) + 60
    os.utime(path, (later_s, later_s))


def test_a_sample_gets_its_loop_listing_and_source():
    code = mapped_kernel(build(SOURCE, "-O2", "-g"))
    (sampled,), (place,) = code.functions, code.places
    (loop,) = (loop for loop in sampled.function.all_loops() if loop.id == place.loop)
    assert (sampled.function.name, sampled.category, code.warnings) == ("kernel", "Exe", ())
    assert loop.source.line == INNER_LINE
    assert place.address in [instruction.address for instruction in sampled.listing]
    assert "loop: inlined" in code.sources[loop.source.file].lines[INNER_LINE]


def test_source_text_can_be_left_out():
    assert mapped_kernel(build(SOURCE, "-O2", "-g"), with_source=False).sources == {}


def test_no_debug_information_gets_the_hint():
    (warning,) = mapped_kernel(build(SOURCE, "-O2")).warnings
    assert "Compile with -g" in warning


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_source_edited_since_the_build_is_flagged(copy, compiler):
    program = compiled(copy, compiler)
    assert not mapped_kernel(program).sources[str(copy)].stale
    copy.write_text("\n" + copy.read_text())
    touch(copy)
    code = mapped_kernel(program)
    assert code.sources[str(copy)].stale
    assert f"{copy} was edited after the build" in code.warnings[0]


def test_a_checksum_tells_that_a_newer_source_is_the_same(copy):
    program = compiled(copy, "clang")
    touch(copy)
    assert mapped_kernel(program).warnings == ()


def test_a_source_saved_on_windows_reads_like_a_clean_one(copy):
    clean = mapped_kernel(compiled(copy)).sources
    copy.write_bytes(b"\xef\xbb\xbf" + copy.read_bytes().replace(b"\n", b"\r\n"))
    assert mapped_kernel(compiled(copy)).sources == clean


def test_a_source_may_mix_encodings(copy):
    (clean,) = mapped_kernel(compiled(copy)).sources.values()
    first, second = sorted(clean.lines)[:2]
    lines = copy.read_bytes().split(b"\n")
    lines[first - 1] += " // 5 µs".encode()
    lines[second - 1] += " // 5 µs".encode("cp1252")
    copy.write_bytes(b"\n".join(lines))
    (mixed,) = mapped_kernel(compiled(copy)).sources.values()
    assert all(mixed.lines[n] == clean.lines[n] + " // 5 µs" for n in (first, second))


def test_a_source_that_has_become_a_pipe_is_not_read(copy):
    program = compiled(copy)
    copy.unlink()
    os.mkfifo(copy)
    assert mapped_kernel(program).sources == {}


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "cannot read"), (b"text", "not an ELF file"), (b"\x7fELF\x02\x01", "truncated")],
)
def test_an_unreadable_module_costs_only_its_own_detail(tmp_path, content, cause):
    if content:
        (tmp_path / "bad.so").write_bytes(content)
    good = innermost_place(build(SOURCE, "-O2", "-g"), "kernel")
    code = map_code(capture_of((tmp_path / "bad.so", 4096), good))
    assert [sampled.function.name for sampled in code.functions] == ["[unknown]", "kernel"]
    assert [place.loop for place in code.places] == [None, 2]
    (warning,) = code.warnings
    assert warning.startswith("bad.so is shown without loops")
    assert cause in warning
