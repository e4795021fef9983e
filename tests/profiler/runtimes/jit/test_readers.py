"""Perf maps, jitdump files and GDB's objects are anyone's bytes."""

import os
import random
import struct
import time
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profile_codelet.profiler.binary.binary import open_binary
from profile_codelet.profiler.isa.branches import Code
from profile_codelet.profiler.isa.instruction_sets import host_instruction_set
from profile_codelet.profiler.model.recording import ModuleImage
from profile_codelet.profiler.objfile.elf import ElfFile
from profile_codelet.profiler.objfile.elf_writer import CODE_ADDRESS, CodeLine
from profile_codelet.profiler.objfile.errors import DAMAGE
from profile_codelet.profiler.runtimes.jit import entries, side_files
from profile_codelet.profiler.runtimes.jit.gdb import GdbObjects, read_object
from profile_codelet.profiler.runtimes.jit.jitdump import Jitdump
from profile_codelet.profiler.runtimes.jit.modules import GeneratedFunction, ModuleMaker
from profile_codelet.profiler.runtimes.jit.perf_map import PerfMap
from profile_codelet.profiler.runtimes.jit.side_files import Owner, SideFile
from tests.support.binaries import tool
from tests.support.programs import build

PID = 4711
NAMES = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=20)
FUNCTIONS = st.lists(st.tuples(st.binary(min_size=1, max_size=40), NAMES), min_size=1, max_size=8)


def place(index):
    return 0x7F0000000000 + 0x1000 * index


def perf_map_of(functions):
    lines = (f"{place(n):x} {len(code):x} {name}\n" for n, (code, name) in enumerate(functions))
    return "".join(lines).encode()


def record(kind, body):
    return struct.pack("<IIQ", kind, 16 + len(body), 1) + body


def jitdump_of(functions, pid=PID):
    parts = [struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, pid, 0, 0)]
    for index, (code, name) in enumerate(functions):
        at = place(index)
        parts.append(record(2, struct.pack("<3Q2I", at, 1, at, 5, 0) + b"/a.js\0"))
        fields = struct.pack("<2I4Q", pid, pid, at, at, len(code), index)
        parts.append(record(0, fields + name.encode() + b"\0" + code))
    return b"".join(parts)


def fed(parser, content, piece_bytes):
    """As a file that grows."""
    used = 0
    for end in range(piece_bytes, len(content) + piece_bytes, piece_bytes):
        used += parser.take(content[used:end], 2)
    return parser.entries


def names_in(found, count):
    return [entry.name for index in range(count) for entry in found.covering(place(index))]


def damaged(content, generator):
    data = bytearray(content)
    for _ in range(generator.randint(1, 6)):
        at = generator.randrange(len(data))
        data[at : at + generator.choice((0, 1, 4))] = generator.randbytes(generator.choice((1, 4)))
    return bytes(data)


READERS = pytest.mark.parametrize(
    ("write", "parser"), [(perf_map_of, PerfMap), (jitdump_of, lambda: Jitdump(PID))]
)


@READERS
@given(functions=FUNCTIONS, piece_bytes=st.integers(1, 300))
def test_a_file_reads_the_same_however_it_grows(write, parser, functions, piece_bytes):
    found = fed(parser(), write(functions), piece_bytes)
    assert names_in(found, len(functions)) == [name for _, name in functions]
    assert found.damage is None


@READERS
@given(functions=FUNCTIONS, generator=st.randoms(use_true_random=False))
def test_damage_costs_no_function_before_it(write, parser, functions, generator):
    sound, whole = write(functions), write([*functions, (b"\xc3" * 30, "last")])
    found = fed(parser(), sound + damaged(whole[len(sound) :], generator), 64)
    for index, (_, name) in enumerate(functions):
        assert found.covering(place(index))[0].name == name


def test_a_perf_map_as_runtimes_and_people_write_it():
    parser = PerfMap()
    text = f"\ufeff0x{place(0):X} 0x10 void A::f(int, char) \r\n\r\n  {place(1):x}\t8\tg\nrubbish\n"
    parser.take(f"{text}{place(2):x} 8 no end".encode(), 1)
    parser.finish(1)
    assert names_in(parser.entries, 3) == ["void A::f(int, char)", "g", "no end"]
    assert "START SIZE NAME" in parser.entries.damage


def test_a_jitdump_gives_code_lines_and_moves_and_must_be_the_processs():
    move = record(1, struct.pack("<2I5Q", PID, PID, place(3), place(0), place(3), 1, 0))
    (entry,) = fed(Jitdump(PID), jitdump_of([(b"\xc3", "f")]) + move, 999).covering(place(3))
    assert (entry.name, entry.code, entry.lines) == ("f", b"\xc3", [CodeLine(0, "/a.js", 5)])
    foreign = fed(Jitdump(PID), jitdump_of([(b"\xc3", "f")], pid=5), 999)
    assert (bool(foreign), foreign.damage) == (False, "is that of process 5")


def test_the_script_that_v8_has_freed_is_taken_from_the_functions_name():
    script, at = b"/home/someone/project/a.js", place(0)
    row = struct.pack("<Q2I", at, 5, 0) + b"\x1cG\0\0" * 4 + script[16:] + b"\0"
    load = struct.pack("<2I4Q", PID, PID, at, at, 1, 0) + b"JS:*f " + script + b":1:2\0\xc3"
    content = jitdump_of([]) + record(2, struct.pack("<2Q", at, 2) + 2 * row) + record(0, load)
    (entry,) = fed(Jitdump(PID), content, 999).covering(at)
    assert entry.lines == [CodeLine(0, script.decode(), 5)] * 2


def test_limits_keep_what_came_before_them(tmp_path, monkeypatch):
    monkeypatch.setattr(entries, "MOST_ENTRIES", 3)
    found = fed(PerfMap(), perf_map_of([(b"x", "f")] * 5), 999)
    assert (len(names_in(found, 5)), found.damage) == (3, "passes the limit of 3 functions")
    path = tmp_path / "perf.map"
    path.write_bytes(perf_map_of([(b"x", "f")]))
    with closing(SideFile(str(path), "it", Owner({os.geteuid()}, 0), PerfMap())) as file:
        file.refresh(1)
        os.truncate(path, side_files.LARGEST_FILE_BYTES + 1)
        file.refresh(2)
        assert names_in(file.entries, 1) == ["f"]
        assert file.note == "it passes the limit of 256 MiB, so names may be missing."


def test_another_users_file_and_a_pipe_are_not_read(tmp_path):
    (tmp_path / "map").write_bytes(perf_map_of([(b"x", "f")]))
    os.mkfifo(tmp_path / "pipe")
    for name, users, cause in (("map", {54321}, "belongs to"), ("pipe", {os.geteuid()}, "plain")):
        file = SideFile(str(tmp_path / name), name, Owner(users, time.time() - 60), PerfMap())
        file.refresh(1)
        assert not file.entries
        assert cause in file.note


def loaded_object():
    content = bytearray(build("code/kernels.c", "-O1", "-g", "-c").read_bytes())
    index = [it.name for it in ElfFile(bytes(content), "").sections].index("smooth_code")
    (table,) = struct.unpack_from("<Q", content, 0x28)
    struct.pack_into("<Q", content, table + 64 * index + 16, place(0))
    return bytes(content)


def test_a_damaged_object_raises_only_damage():
    content, generator, named = loaded_object(), random.Random(1), 0
    for _ in range(300):
        with suppress(*DAMAGE):
            flips = {generator.randrange(len(content)): generator.randrange(256) for _ in range(9)}
            found = read_object(bytes(flips.get(*it) for it in enumerate(content)), 1)
            named += [it.name for it in found] == ["smooth"]
    assert 100 < named < 300


def test_a_list_that_runs_in_a_circle_or_into_rubbish_keeps_its_sound_objects():
    content = loaded_object()
    memory = {
        8: struct.pack("<IIQQ", 1, 0, 0, 100),
        100: struct.pack("<4Q", 200, 0, 1000, len(content)),
        200: struct.pack("<4Q", 300, 0, 2000, 1 << 60),
        300: struct.pack("<4Q", 100, 0, 3000, 64),
        1000: content,
    }
    objects = GdbObjects(lambda address, size: memory.get(address, b"rubbish")[:size])
    objects.refresh([8, 16], 1, is_thorough=False)
    assert names_in(objects.entries, 1) == ["smooth"]
    assert objects.entries.damage


def test_any_bytes_make_a_module_that_can_be_analysed():
    isa, generator = host_instruction_set(), random.Random(2)
    for _ in range(150):
        code = generator.randbytes(4 * generator.randint(1, 100))
        lines = [CodeLine(generator.randint(-9, 500), "/a\0.js", generator.getrandbits(31))]
        function = GeneratedFunction("f@\0\N{SNOWMAN}", code, tuple(lines))
        _, image = ModuleMaker(isa).of_function(function, {0}, ModuleImage(b"", ""))
        assert open_binary(image).function_at(CODE_ADDRESS).name == "f@\N{SNOWMAN}"
        assert len(isa.shape(Code(place(1), code))) == len(code)


def test_llvm_reads_the_lines_that_we_write(tmp_path):
    isa = host_instruction_set()
    lines = (CodeLine(0, "/a.js", 300), CodeLine(4, "/b.js", 2), CodeLine(200, "/a.js", 70_000))
    function = GeneratedFunction("f", isa.trap * 400, lines)
    _, image = ModuleMaker(isa).of_function(function, {0}, ModuleImage(b"", ""))
    (tmp_path / "f.so").write_bytes(image.content)
    rows = (
        it.split() for it in tool("llvm-dwarfdump", "--debug-line", tmp_path / "f.so").split("\n")
    )
    read = [(int(it[0], 16) - CODE_ADDRESS, int(it[1])) for it in rows if "is_stmt" in it]
    assert read[:3] == [(it.offset, it.line) for it in lines]
