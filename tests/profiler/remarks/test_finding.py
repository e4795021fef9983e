"""Remarks are found where builds put them, and those of another build are left out."""

import os
import shutil

import pytest

from profile_codelet.profiler.analysis.codemap.mapping import map_code
from tests.support.remarks import (
    CLANG_LOG,
    RECORD,
    capture_of_loops,
    compile_in,
    copy_source,
    mapped,
    move_in_time,
    outcomes,
    remarks_of,
)

COMPILERS = pytest.mark.parametrize("compiler", ["gcc", "clang"])
# The folder that the compiler runs in, the source as it is named there, and the object.
LAYOUTS = {
    "make": (".", "src/num/small.c", "src/num/small.o"),
    "mirrored": (".", "src/num/small.c", "out/src/num/small.o"),
    "cmake": ("build", "../src/num/small.c", "build/src/CMakeFiles/lib.dir/num/small.c.o"),
    "automake": ("src/num", "small.c", "src/num/.libs/lib_la-small.o"),
}


@pytest.fixture
def source(tmp_path):
    return copy_source("small.c", tmp_path)


def is_found(code):
    return remarks_of(code, "length") is not None and outcomes(code, "length") == {"trip_count"}


def assert_left_out(code, why):
    assert remarks_of(code, "length") is None
    assert [why in warning for warning in code.warnings if "emarks" in warning] == [True]


@COMPILERS
@pytest.mark.parametrize("layout", LAYOUTS)
def test_beside_the_object(tmp_path, compiler, layout):
    folder, name, output = LAYOUTS[layout]
    copy_source("small.c", tmp_path / "src/num")
    for needed in ((tmp_path / output).parent, tmp_path / "bin"):
        needed.mkdir(parents=True, exist_ok=True)
    compile_in(tmp_path / folder, f"{compiler} {RECORD} -c {name} -o {tmp_path / output}")
    compile_in(tmp_path, f"{compiler} {output} -o bin/app")
    assert is_found(mapped(tmp_path / "bin/app"))


@pytest.mark.parametrize(
    "command",
    [
        f"gcc {RECORD} -flto",
        f"gcc {RECORD} -ffile-prefix-map=FOLDER=/elsewhere",
        "gcc -fopt-info-vec-missed=why.txt",
        "clang -grecord-command-line -foptimization-record-file=why.txt",
    ],
)
def test_other_ways_to_write_them(tmp_path, source, command):
    compile_in(tmp_path, f"{command.replace('FOLDER', str(tmp_path))} {source}")
    assert is_found(mapped(tmp_path / "a.out"))


def test_a_folder_out_of_the_way_is_not_crawled_but_can_be_named(tmp_path, source):
    far = tmp_path / "far/and/away"
    far.mkdir(parents=True)
    compile_in(tmp_path, f"gcc {RECORD} -c small.c -o {far}/small.o")
    compile_in(tmp_path, f"gcc {far}/small.o -o app")
    assert not is_found(mapped(tmp_path / "app"))
    assert is_found(mapped(tmp_path / "app", tmp_path / "far"))


def test_no_folder_is_listed_for_a_unit_without_the_flag(tmp_path, source, monkeypatch):
    compile_in(tmp_path, f"gcc {RECORD} small.c -o app")
    compile_in(tmp_path, "gcc small.c -o app")
    capture = capture_of_loops(tmp_path / "app")
    with monkeypatch.context() as patch:
        patch.delattr(os, "scandir")
        assert remarks_of(map_code(capture), "length") is None
    assert_left_out(mapped(tmp_path / "app", *tmp_path.glob("*.gz")), "without the flag")


def test_each_target_gets_its_own_record(tmp_path, source):
    for target, level in (("fast", "-O3"), ("slow", "-O2")):
        folder = tmp_path / f"CMakeFiles/{target}.dir"
        folder.mkdir(parents=True)
        compile_in(tmp_path, f"gcc {level} {RECORD} -c small.c -o {folder}/small.c.o")
    for target in ("fast", "slow"):
        compile_in(tmp_path, f"gcc CMakeFiles/{target}.dir/small.c.o -o {target}")
    assert outcomes(mapped(tmp_path / "fast"), "sum") == {"vectorised"}
    assert outcomes(mapped(tmp_path / "slow"), "sum") == {"cost"}
    move_in_time(next(tmp_path.glob("CMakeFiles/fast.dir/*.gz")), 60)
    assert_left_out(mapped(tmp_path / "fast"), "newer than fast")
    move_in_time(next(tmp_path.glob("CMakeFiles/fast.dir/*.gz")), -60)
    assert_left_out(mapped((tmp_path / "slow").rename(tmp_path / "app")), "Several files")


def test_a_record_that_an_earlier_clang_build_left(tmp_path, source):
    compile_in(tmp_path, f"clang {RECORD} small.c -o app")
    compile_in(tmp_path, "clang -O1 small.c -o app")
    assert_left_out(mapped(tmp_path / "app"), "other code for sum")


@COMPILERS
def test_files_of_another_age(tmp_path, source, compiler):
    compile_in(tmp_path, f"{compiler} {RECORD} -c small.c")
    compile_in(tmp_path, f"{compiler} small.o -o app")
    for name, seconds, why in [
        ("app", -60, "newer than app"),
        ("small.o", 60, "small.o was compiled again"),
        ("small.c", 10**9, "small.c was edited"),
    ]:
        assert is_found(mapped(tmp_path / "app"))
        move_in_time(tmp_path / name, seconds)
        assert_left_out(mapped(tmp_path / "app"), why)
        move_in_time(tmp_path / name, -seconds)


def test_logs_of_other_builds(tmp_path, source):
    log = tmp_path / "build.log"
    log.write_text(compile_in(tmp_path, f"clang {CLANG_LOG} small.c -o app"))
    assert is_found(mapped(tmp_path / "app", log))
    move_in_time(log, -7200)
    assert_left_out(mapped(tmp_path / "app", log), "built again")
    log.write_text(log.read_text().replace("small.c", "other.c"))
    assert_left_out(mapped(tmp_path / "app", log), "nothing on the hot loops")


def test_a_bad_file_that_was_merely_found_is_a_warning(tmp_path, source):
    compile_in(tmp_path, f"gcc {RECORD} small.c -o app")
    (record,) = tmp_path.glob("*.gz")
    os.truncate(shutil.copy(record, tmp_path / "cut"), 2000)
    (tmp_path / "cut").replace(record)
    assert_left_out(mapped(tmp_path / "app"), "damaged")
    record.unlink()
    os.mkfifo(record)
    assert_left_out(mapped(tmp_path / "app"), "not an ordinary file")
