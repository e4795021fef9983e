"""Marks in the upper bits of a sampled address, which say which code lay there at the time."""

ADDRESS_BITS = 48
UNMARKED = 0
"""As in a return address."""
MOST_VERSIONS = 0x7F00
"""Versions count from 1. The marks above them say why the code was not copied."""
DENIED, GONE, REPLACED, NO_CODE, OVER_LIMIT, NOT_LIVE = range(MOST_VERSIONS + 1, MOST_VERSIONS + 7)


def marked(address: int, mark: int) -> int:
    return address | mark << ADDRESS_BITS


def split(offset: int) -> tuple[int, int]:
    """The address and its mark."""
    return offset & (1 << ADDRESS_BITS) - 1, offset >> ADDRESS_BITS
