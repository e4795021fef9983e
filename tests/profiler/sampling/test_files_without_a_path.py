"""Libraries that have no file, and code that has left its file."""

import mmap
import shutil

import pytest

from profile_codelet.profiler.objfile.elf import PT_LOAD
from tests.support.binaries import binary_at, marked_lines
from tests.support.cli import record_json
from tests.support.exports import hottest_loop
from tests.support.programs import build, run_compiler
from tests.support.sampled import BOTH_SAMPLERS, Totals, attached, running, sample

LINE = marked_lines("code/work.c")["steps"]


def load(tmp_path, how, *options):
    command = build("code/loader.c", "-ldl"), how, library()
    return record_json(tmp_path, *command, options=options, cwd=tmp_path, unprivileged=True)


def library():
    return build("code/work.c", "-O2", "-g", "-shared", "-fPIC", "-Wl,--build-id")


@BOTH_SAMPLERS
def test_a_library_in_a_memfd_has_its_lines(tmp_path, sampler):
    export = load(tmp_path, "memfd", "--sampler", sampler)
    assert (hottest_loop(export)["function"], hottest_loop(export)["line"]) == ("work", LINE)


@pytest.mark.parametrize("how", ["closed-memfd", "deleted"])
def test_a_library_that_is_gone_is_copied_from_memory(tmp_path, how):
    export = load(tmp_path, how, "--calls", "--sampler", "fallback")
    loop, warnings = hottest_loop(export), " ".join(export["runs"][0]["warnings"])
    assert (loop["function"], loop["depth"], loop["line"]) == ("work", 2, None)
    assert export["runs"][0]["unfollowed_pct"] < 10
    assert "before it could be opened, so it was copied from memory" in warnings
    assert " -g" not in warnings


@pytest.mark.parametrize(("zeroed_bytes", "line"), [(8, 3), (600, None)])
def test_a_small_one_has_its_lines_in_its_last_page_unless_its_data_is_there(
    tmp_path, zeroed_bytes, line
):
    (tmp_path / "k.c").write_text(
        f"volatile char data[{zeroed_bytes}];\nvoid work(void) {{\n"
        "    for (int i = 0; i < 200000000; i++) data[0]++;\n}\n"
    )
    flags = ("-O1", "-g1", "-shared", "-fPIC")
    run_compiler("gcc", "k.c", *flags, output="k.so", cwd=tmp_path)
    last = [it for it in binary_at(tmp_path / "k.so").elf.segments if it.type == PT_LOAD][-1]
    if (tmp_path / "k.so").stat().st_size > (last.offset + last.size | mmap.PAGESIZE - 1):
        pytest.skip("this linker's smallest library goes on beyond its loaded pages")
    command = build("code/loader.c", "-ldl"), "deleted", "k.so"
    loop = hottest_loop(record_json(tmp_path, *command, cwd=tmp_path, unprivileged=True))
    assert (loop["function"], loop["line"]) == ("work", line)


def test_its_lines_come_from_a_copy_that_the_user_kept(tmp_path):
    kept = shutil.copy(library(), tmp_path / "kept.so")
    export = load(tmp_path, "deleted", "--debug-path", kept)
    assert hottest_loop(export)["line"] == LINE
    assert not any("copied from memory" in it for it in export["runs"][0]["warnings"])


@BOTH_SAMPLERS
def test_text_that_moved_to_anonymous_pages_keeps_its_names(sampler):
    program = build("code/moved_text.c", "-O2", "-g")
    found = sample(program, 0.2, sampler=sampler)
    assert found.cpu_s["relocated"] > 0.7 * found.total_s
    with running(program, 60) as process, attached(process.pid, sampler=sampler) as session:
        session.wait(0.2)
        found = Totals(session.finish())
    assert found.cpu_s["relocated"] > 0.7 * found.total_s
