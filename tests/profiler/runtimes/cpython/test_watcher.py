"""The watcher on a live interpreter, with its true layout and with wrong ones."""

import os
import random
import sys
import sysconfig
import time
from contextlib import contextmanager

import pytest

from profile_codelet.profiler.runtimes.cpython._watcher import Watcher
from profile_codelet.profiler.runtimes.cpython.ownership import Ownership
from profile_codelet.profiler.runtimes.cpython.snapshots import SnapshotDecoder
from profile_codelet.profiler.runtimes.cpython.stack_tree import StackTree
from profile_codelet.profiler.sampling.process.description import describe_process
from profile_codelet.profiler.sampling.python.watch import PythonWatch
from tests.support.sampled import running

# Each code object is freed before the next takes its address. Line N of file N does the work.
EVER_NEW_CODE = """
import itertools
print("ready", flush=True)
def descend(depth, code):
    return descend(depth - 1, code) if depth else exec(code)
for n in itertools.cycle(range(10, 99)):
    descend(n % 3 * 300, compile("\\n" * (n - 1) + "sum(range(100_000))", f"/ü中😀/{n}.py", "exec"))
"""


# As a count, the allocator's link only keeps the object from ever being freed.
LOOKS_FREED = """
import ctypes
def alive(): sum(range(100_000))
def freed(): sum(range(100_000))
ctypes.c_uint64.from_address(id(freed.__code__)).value = 0x7F12_3456_7890
print("ready", flush=True)
while True: alive(), freed()
"""


@contextmanager
def interpreter_running(code):
    with running(sys.executable, "-S", "-c", code) as process:
        watch = PythonWatch(True, 1.0, lambda watcher: None)
        watch.observe(describe_process(process.pid, 0))
        watch.stop()
        yield watch._found[process.pid]


@pytest.fixture(scope="module")
def found():
    with interpreter_running(EVER_NEW_CODE) as it:
        yield it


def places_seen(found, layouts, is_enough):
    births, tree = os.eventfd(0, os.EFD_NONBLOCK), StackTree(keeps_whole_stacks=True)
    watcher, stacks = Watcher(500_000, 0, 4, births), []
    decoders = [SnapshotDecoder(tree, Ownership("/", True, ())) for _ in layouts]
    for key, layout in enumerate(layouts):
        watcher.watch(key, found.process.pid, found.runtime_address, layout.packed(), False)
    while not is_enough(stacks):
        time.sleep(0.02)
        for key, records, *_ in watcher.take():
            stacks += [it.stack for _, it in decoders[key].decode(records)]
    watcher.stop()
    os.close(births)
    return tree.export(stacks)[0].places


def test_code_that_takes_the_address_of_other_code_has_its_own_file_and_line(found):
    places = places_seen(found, [found.interpreter.layout], lambda seen: len(set(seen)) > 80)
    made = [it for it in places if it.file != "<string>" and it.line > 1]
    assert len(made) > 20
    # Code that is freed during the very read can still show its successor's name.
    assert sum(it.file != f"/ü中😀/{it.line}.py" for it in made) <= len(made) // 10
    assert {it.function for it in places} == {"<module>", "descend"}


@pytest.mark.skipif(bool(sysconfig.get_config_var("Py_GIL_DISABLED")), reason="it has two counts")
def test_a_stack_that_points_at_freed_code_is_dropped():
    with interpreter_running(LOOKS_FREED) as found:
        places = places_seen(found, [found.interpreter.layout], lambda seen: len(seen) > 60)
    assert {it.function for it in places} == {"<module>", "alive"}


def test_wrong_offsets_harm_neither_side(found):
    draw, true = random.Random(0), found.interpreter.layout
    wrong = [
        true._replace(
            **{field: draw.choice([getattr(true, field) + 8, 1, 504, 1 << 63]) % (1 << 64)}
        )
        for field in true._fields * 2
    ]
    end_s = time.monotonic() + 0.5
    places = places_seen(found, [true, *wrong], lambda seen: seen and time.monotonic() > end_s)
    assert any(it.file == "<string>" for it in places)
    os.kill(found.process.pid, 0)
