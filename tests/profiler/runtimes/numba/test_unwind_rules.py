"""Frames that Numba seldom makes. test_features.py checks the rules of Numba's own code."""

import platform

import pytest
from elftools.elf.elffile import ELFFile

from profile_codelet.profiler.runtimes.numba.unwind_rules import derived_table
from profile_codelet.profiler.sampling.unwinding.tables import table_of_section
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
        written = table_of_section(table["sh_addr"], table.data())
    assert check_derived_rules(code_at, written) > 100


def test_a_function_that_loses_its_stack_pointer_gets_no_rules():
    switches_stacks = bytes.fromhex("4889fc c3")  # mov rsp, rdi; ret
    table = table_of_section(0, derived_table({64: switches_stacks, 128: b"\xc3"}))
    assert table.row_at(64) is None
    assert table.row_at(128).offset == 8
