def entries(
    info: memoryview,
    abbreviations: memoryview,
    start: int,
    version: int,
    offset_size: int,
    tag: int,
    either_attribute: tuple[int, int],
    /,
) -> list[tuple[int, int, dict[int, tuple[int, int]]]]:
    """The entries of `tag` that have either attribute, in the tree whose root is at `start`.

    With tag 0, the root alone. Each is its offset, the number of returned entries above it, and
    the form and raw value of each attribute. Raises ValueError for damaged input.
    """

def ancestors(
    info: memoryview,
    abbreviations: memoryview,
    start: int,
    version: int,
    offset_size: int,
    entry: int,
    /,
) -> list[int]:
    """The offsets of the entries above `entry`, from the root at `start` on."""

def line_program(
    program: memoryview,
    operand_counts: memoryview,
    instruction_bytes: int,
    line_base: int,
    line_range: int,
    /,
) -> tuple[bytearray, list[int]]:
    """Packed rows (64-bit address, 32-bit file, 32-bit line) and the row count at each sequence's
    end. Raises ValueError for damaged input."""
