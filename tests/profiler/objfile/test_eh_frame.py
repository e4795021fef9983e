"""The decoder of unwind tables, against pyelftools' on the tables of real files."""

import ctypes
import os
from pathlib import Path

import pytest
from elftools.dwarf.callframe import FDE
from elftools.elf.elffile import ELFFile

from profile_codelet.profiler.objfile.eh_frame import UnwindTable
from profile_codelet.profiler.objfile.elf import ElfHeaders
from profile_codelet.profiler.objfile.unwind_rules import RegisterRule, RuleKind
from profile_codelet.profiler.sampling.process import description
from tests.support.sampled import program

KINDS = {
    "UNDEFINED": RuleKind.UNDEFINED,
    "OFFSET": RuleKind.AT_OFFSET,
    "VAL_OFFSET": RuleKind.IS_OFFSET,
    "REGISTER": RuleKind.IN_REGISTER,
    "EXPRESSION": RuleKind.AT_EXPRESSION,
    "VAL_EXPRESSION": RuleKind.IS_EXPRESSION,
}


def loaded_libm():
    ctypes.CDLL("libm.so.6")
    maps = description.executable_maps(os.getpid(), os.getpid(), 0)
    return next(each.path for each in maps if Path(each.path).name.startswith(("libm.", "libm-")))


FILES = {
    "libm": loaded_libm,
    "static": lambda: program("recursion", "-static"),
    "expressions": lambda: program("callers", "-fomit-frame-pointer", "-lm"),
    "aarch64": lambda: program("callers", "-lm", "-static", compiler="aarch64-linux-gnu-gcc"),
}


def expected_rules(row):
    rules = set()
    for number, rule in row.items():
        if isinstance(number, int) and rule.type != "SAME_VALUE":
            is_expression = rule.type.endswith("EXPRESSION")
            operands = (0, bytes(rule.arg)) if is_expression else (rule.arg or 0, b"")
            rules.add(RegisterRule(number, KINDS[rule.type], *operands))
    return rules


@pytest.mark.parametrize("name", FILES)
def test_every_row_is_the_one_that_pyelftools_decodes(name):
    path = Path(FILES[name]())
    content, checked = memoryview(path.read_bytes()), 0
    table = UnwindTable(ElfHeaders(lambda offset, size: content[offset : offset + size], name))
    with path.open("rb") as file:
        elf = ELFFile(file)
        for entry in elf.get_dwarf_info(relocate_dwarf_sections=False).EH_CFI_entries():
            if not isinstance(entry, FDE):
                continue
            start = entry["initial_location"]
            rows = {row["pc"]: row for row in entry.get_decoded().table}
            for pc in (pc for pc in rows if pc < start + entry["address_range"]):
                found, cfa = table.row_at(pc), rows[pc]["cfa"]
                assert found.registers == expected_rules(rows[pc])
                assert found.cfa.expression == bytes(cfa.expr or b"")
                assert cfa.expr or found.cfa[:2] == (cfa.reg, cfa.offset)
                assert found.is_signal_frame == (b"S" in entry.cie["augmentation"])
                checked += 1
    assert checked > 10
