"""Frames that Numba seldom makes. Numba's own code is checked with the tests of its runtime."""

import platform

import pytest
from elftools.elf.elffile import ELFFile

from profile_codelet.profiler.objfile.eh_frame import EhFrame, UnwindTable
from tests.support.programs import build

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="derived on x86-64 only")
FUNCTIONS = ("leaf", "early_return", "large", "aligned", "variable", "table")


@pytest.mark.parametrize("frame_pointer", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def test_derived_rules_are_those_that_clang_writes(frame_pointer):
    from tests.support.unwind_oracle import check_derived_rules

    library = build("numba/frames.c", "-O2", "-shared", "-fPIC", frame_pointer, compiler="clang")
    with open(library, "rb") as file:
        elf = ELFFile(file)
        text, table, symbols = map(elf.get_section_by_name, (".text", ".eh_frame", ".symtab"))
        code_at = {}
        for name in FUNCTIONS:
            (symbol,) = symbols.get_symbol_by_name(name)
            start = symbol["st_value"]
            code_at[start] = text.data()[start - text["sh_addr"] :][: symbol["st_size"]]
        written = UnwindTable(EhFrame(table["sh_addr"], table.data()))
    assert check_derived_rules(code_at, written) > 100


def test_a_function_that_loses_its_stack_pointer_gets_no_rules():
    from profile_codelet.profiler.isa.x86_frames import DerivedRules

    switches_stacks = bytes.fromhex("4889fc c3")  # mov rsp, rdi; ret
    assert DerivedRules(switches_stacks).row_at(3) is None
    assert DerivedRules(b"\xc3").row_at(0).cfa.offset == 8
