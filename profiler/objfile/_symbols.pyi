def code_symbols(
    entries: memoryview, names: memoryview, extended: memoryview, bases: bytes, table: int, /
) -> bytes:
    """A packed record for each symbol that lies in code, marked with the number `table`.

    `extended` is `.symtab_shndx`. `bases` has 64 bits for each section: what is added to its
    symbols' values, or all ones if it holds no code.
    """

def sorted_functions(records: bytes, /) -> bytes:
    """The records in address order, without local labels and symbols inside another's size."""

def sorted_relocations(table: bytes, /) -> bytes:
    """The entries of a RELA table, in the order of their places."""

def with_prefix(entries: memoryview, names: memoryview, prefixes: bytes, /) -> list[int]:
    """The indices of the defined functions whose names start with one of the prefixes.

    The prefixes are separated by zero bytes, and each is at least two bytes long.
    """

def family_hash(name: bytes, /) -> int:
    """The same for `f`, `f@VERSION`, `f.cold` and `f.cold.2`."""

def index_families(entries: memoryview, names: memoryview, /) -> tuple[bytes, bytes, bytes]:
    """A chained hash table of the defined symbols, by `family_hash`.

    Three arrays of 32-bit symbol indices: the first of each bucket, the one that follows each
    symbol in its bucket (0 for none), and the symbols that name cold parts.
    """
