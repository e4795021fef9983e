"""The three ways to name a byte of machine code. They are never interchangeable."""

from typing import NewType

RuntimeAddress = NewType("RuntimeAddress", int)
"""Where the byte lay in one process. Differs from run to run."""

FileOffset = NewType("FileOffset", int)
"""Where the byte lies in its ELF file."""

LinkAddress = NewType("LinkAddress", int)
"""The address that symbols, DWARF and `objdump` give the byte."""
