"""The decoder of unwind tables, against pyelftools' on the tables of real files."""

import ctypes
import os
import random
from pathlib import Path

import pytest
from elftools.dwarf.callframe import FDE
from elftools.elf.elffile import ELFFile
from hypothesis import given, settings
from hypothesis import strategies as st

from profile_codelet.profiler.sampling.architecture import HOST
from profile_codelet.profiler.sampling.events import StackCopy
from profile_codelet.profiler.sampling.process import description
from profile_codelet.profiler.sampling.process.address_space import AddressSpace, Region
from profile_codelet.profiler.sampling.unwinding.rules import Kind, Rule
from profile_codelet.profiler.sampling.unwinding.sites import SiteFinder
from profile_codelet.profiler.sampling.unwinding.tables import FileTable
from profile_codelet.profiler.sampling.unwinding.walker import Walker
from tests.support.sampled import program

KINDS = {
    "UNDEFINED": Kind.UNDEFINED,
    "OFFSET": Kind.AT_OFFSET,
    "VAL_OFFSET": Kind.IS_OFFSET,
    "REGISTER": Kind.IN_REGISTER,
    "EXPRESSION": Kind.AT_EXPRESSION,
    "VAL_EXPRESSION": Kind.IS_EXPRESSION,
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
    rules = {}
    for number, rule in row.items():
        if isinstance(number, int) and rule.type != "SAME_VALUE":
            is_expression = rule.type.endswith("EXPRESSION")
            operands = (0, bytes(rule.arg)) if is_expression else (rule.arg or 0, b"")
            rules[number] = Rule(KINDS[rule.type], *operands)
    return rules


@pytest.mark.parametrize("name", FILES)
def test_every_row_is_the_one_that_pyelftools_decodes(name):
    path = Path(FILES[name]())
    content, checked = path.read_bytes(), 0
    table = FileTable(lambda offset, size: content[offset : offset + size])
    with path.open("rb") as file:
        elf = ELFFile(file)
        for entry in elf.get_dwarf_info(relocate_dwarf_sections=False).EH_CFI_entries():
            if not isinstance(entry, FDE):
                continue
            start = entry["initial_location"]
            bias = next(elf.address_offsets(start)) - start
            rows = {row["pc"]: row for row in entry.get_decoded().table}
            for pc in (pc for pc in rows if pc < start + entry["address_range"]):
                found, cfa = table.row_at(pc + bias), rows[pc]["cfa"]
                assert found.rules == expected_rules(rows[pc])
                assert found.expression == bytes(cfa.expr or b"")
                assert cfa.expr or (found.register, found.offset) == (cfa.reg, cfa.offset)
                assert found.is_signal_frame == (b"S" in entry.cie["augmentation"])
                checked += 1
    assert checked > 10


class Code:
    def __init__(self, address, table):
        self.eh_frame = address, table


@settings(max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), max_size=6), st.integers(0, 999)
)
def test_a_damaged_table_and_a_stack_of_noise_cost_only_that_stack(damage, seed):
    with program("callers", "-fomit-frame-pointer", "-lm").open("rb") as file:
        elf = ELFFile(file)
        section, text = elf.get_section_by_name(".eh_frame"), elf.get_section_by_name(".text")
        table = bytearray(section.data())
    for position, byte in damage:
        table[position % len(table)] = byte
    code, sp = Code(section["sh_addr"], bytes(table)), 1 << 40
    addresses = range(text["sh_addr"], text["sh_addr"] + text["sh_size"])
    space = AddressSpace(1, (Region(addresses.start, addresses.stop, 0, None),))
    walker = Walker(space, SiteFinder(HOST, lambda pid, address: code), HOST)
    choices = [*addresses[::7], *range(sp, sp + 400, 8), 0, 2**64 - 1]
    words = random.Random(seed).choices(choices, k=len(HOST.perf_registers) + 40)
    registers, memory = words[40:], b"".join(word.to_bytes(8, "little") for word in words[:40])
    registers[HOST.stack_pointer] = sp
    for address in addresses[::23]:
        walk = walker.walk(address, StackCopy(sp, registers, memory))
        assert walk.sites[0].offset == address
        assert len(walk.sites) <= 42
