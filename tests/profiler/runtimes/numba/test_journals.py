"""Journals as a killed, forked or newer agent leaves them."""

import multiprocessing
import os
import threading

import pytest

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent import journal
from profile_codelet.profiler.runtimes.numba.journals import Journals
from profile_codelet.profiler.runtimes.numba.outside import OutsideReader


@pytest.fixture(scope="module")
def elf_object():
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine()
    return machine.emit_object(llvm.parse_assembly("define void @f() { ret void }"))


def test_half_a_record_waits_for_its_other_half(tmp_path):
    writer = journal.Journal(str(tmp_path))
    writer.write("source", name="In[1]", text="pass")
    path = tmp_path / writer.name
    whole = path.read_bytes()
    journals = Journals(tmp_path)
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        journals.refresh()
        assert journals.sources == {}
    path.write_bytes(whole)
    journals.refresh()
    assert journals.sources == {"In[1]": "pass"}


def test_a_child_inherits_only_what_was_loaded_before_the_fork(tmp_path, elf_object):
    parent = journal.Journal(str(tmp_path))
    parent.write("object", elf_object + b"before")
    child = journal.Journal(str(tmp_path), parent)
    parent.write("object", elf_object + b"parent")
    child.write("object", elf_object + b"_child")
    journals = Journals(tmp_path)
    journals.refresh()
    tails = [
        [each.content[-6:] for each in space.objects] for space in journals.spaces(os.getpid())
    ]
    assert tails == [[b"before", b"_child"], [b"before", b"parent"]]


def test_a_newer_format_is_refused_by_name(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(journal, "VERSION", 99)
        journal.Journal(str(tmp_path))
    with pytest.raises(UserError, match="format 99"):
        Journals(tmp_path).refresh()


def test_a_forked_saver_does_not_wait_for_the_watchers_lock():
    entered, release = threading.Event(), threading.Event()

    class StuckReader(OutsideReader):
        def _read(self, pid):
            entered.set()
            release.wait()

    reader = StuckReader(lambda pid: False)
    reader.watch(os.getpid())
    saver = multiprocessing.get_context("fork").Process(target=reader.refresh, args=(os.getpid(),))
    try:
        assert entered.wait(30)
        saver.start()
        saver.join(30)
        assert saver.exitcode == 0
    finally:
        release.set()
        reader.close()
        if saver.is_alive():
            saver.kill()
