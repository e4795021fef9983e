"""Journals as a killed, forked or newer agent leaves them."""

import os

import pytest

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.runtimes.numba.agent.profile_codelet_agent import journal
from profile_codelet.profiler.runtimes.numba.journals import Journals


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
        [each.content[-6:] for each in space.objects] for space in journals.loaded(os.getpid())
    ]
    assert tails == [[b"before", b"_child"], [b"before", b"parent"]]


def test_a_newer_format_is_refused_by_name(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(journal, "VERSION", 99)
        journal.Journal(str(tmp_path))
    with pytest.raises(UserError, match="format 99"):
        Journals(tmp_path).refresh()


def test_a_thread_enters_and_leaves_the_compiler_in_turns_whatever_is_repeated(tmp_path):
    writer = journal.Journal(str(tmp_path))
    for time_ns, is_entering in enumerate([False, True, True, False, False, True]):
        writer.write("compiler", tid=7, time_ns=time_ns, is_entering=is_entering)
    journals = Journals(tmp_path)
    journals.refresh()
    assert journals.compiler_times_ns == {(os.getpid(), 7): [1, 3, 5]}
