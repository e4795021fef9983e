"""Reads object files: ELF, symbols, unwind tables and DWARF."""
