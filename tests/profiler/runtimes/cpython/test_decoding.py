"""Line tables against the interpreter's reading, whose code a file is, and the tree's bounds."""

import argparse
import json.decoder
import types

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profile_codelet.profiler.model.python import NO_PYTHON, PythonPlace
from profile_codelet.profiler.runtimes.cpython.layouts import layout_of, version_text
from profile_codelet.profiler.runtimes.cpython.line_table import LineTable
from profile_codelet.profiler.runtimes.cpython.ownership import Ownership, package_of
from profile_codelet.profiler.runtimes.cpython.stack_tree import StackTree

SITE = "/home/me/env/lib/python3.12/site-packages"


def code_objects(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_objects(constant)


@pytest.mark.parametrize("module", [argparse, json.decoder])
def test_every_instruction_has_the_line_that_python_gives_it(module):
    for code in code_objects(module.__loader__.get_code(module.__name__)):
        table = LineTable.decode(code.co_linetable, code.co_firstlineno)
        for start, end, line in code.co_lines():
            found = {table.line_at(offset // 2) for offset in range(start, end, 2)}
            assert not line or found == {line}


@given(st.binary(max_size=40), st.integers(0, 100))
def test_a_torn_line_table_still_gives_some_line(table, instruction):
    assert LineTable.decode(table, 5).line_at(instruction) >= 1


@pytest.mark.parametrize(
    ("file", "role", "package"),
    [
        ("/home/me/analysis.py", "own", None),
        ("tools/python3.12/helper.py", "own", None),
        ("<ipython-input-3-0a1b2c>", "own", None),
        (f"{SITE}/pandas/core/frame.py", "library", "pandas"),
        (f"{SITE}/six.py", "library", "six"),
        (f"{SITE}/mine/solver.py", "own", "mine"),
        ("/usr/lib/python3/dist-packages/numpy/core/numeric.py", "library", "numpy"),
        ("/opt/conda/lib/python3.14t/threading.py", "library", "standard library"),
        ("<frozen os>", "library", "standard library"),
        ("<frozen importlib._bootstrap>", "import", "standard library"),
        ("<string>", "library", None),
        ("<attrs generated init Point>", "library", None),
    ],
)
def test_whose_code_a_file_is(file, role, package):
    assert Ownership("/home/me", False, ["mine"]).role(file, "f") == role
    assert package_of(file) == package


def test_a_command_is_the_users_but_not_a_launcher_or_a_dataclass(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "python3").touch()
    ownership = Ownership(str(tmp_path), True, ())
    assert ownership.role("<string>", "<module>") == ownership.role("bin/a.py", "f") == "own"
    assert ownership.role("<string>", "__create_fn__.<locals>.__init__") == "library"
    assert ownership.role("bin/pytest", "<module>") == "library"


@pytest.mark.parametrize("version", [0x030A0DF0, 0x031000F0, 0x030C00B2, 0x040B00F0, 0x030D01F0])
def test_no_layout_is_guessed(version):
    """The last is known, but its offsets are missing."""
    assert layout_of(version, b"") is None, version_text(version)


@given(st.lists(st.lists(st.integers(0, 7), min_size=1, max_size=30), max_size=10))
def test_a_shortened_stack_keeps_its_line_and_its_import(stacks):
    roles = ["own"] * 3 + ["library"] * 4 + ["import"]
    places = [PythonPlace(f"/{n}.py", n, "f", role) for n, role in enumerate(roles)]
    for numbers in stacks:
        found = []
        for tree in (StackTree(keeps_whole_stacks=True), StackTree(keeps_whole_stacks=False)):
            stack = NO_PYTHON
            for number in numbers:
                stack = tree.push(stack, tree.place(places[number]))
            exported, new = tree.export([stack])
            own = exported.own_frames[new[stack]]
            line = None if own == NO_PYTHON else exported.place_of(own)
            found.append((line, exported.activities[new[stack]]))
        assert found[0] == found[1]
        assert len(exported.frames) <= 2 + 3 * roles.count("own")
