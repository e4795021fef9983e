"""Two ways to name a byte of machine code, unlike each other and its address in a process."""

from typing import NewType

FileOffset = NewType("FileOffset", int)
"""Where the byte lies in its ELF file."""

LinkAddress = NewType("LinkAddress", int)
"""The address that symbols, DWARF and `objdump` give the byte."""
