"""Sequential reads of the little-endian and LEB128 numbers in ELF and DWARF tables."""

_LONGEST_LEB128_BITS = 70
_LONGEST_STRING_BYTES = 1 << 16


class Cursor:
    """A position in a table. Reading past the end raises IndexError."""

    __slots__ = ("data", "position")

    def __init__(self, data: memoryview, position: int = 0) -> None:
        self.data = data
        self.position = position

    @property
    def at_end(self) -> bool:
        return self.position >= len(self.data)

    def byte(self) -> int:
        self.position += 1
        return self.data[self.position - 1]

    def take(self, size: int) -> memoryview:
        start = self.position
        self.position += size
        if start < 0 or self.position > len(self.data):
            raise IndexError("a table ends too early")
        return self.data[start : self.position]

    def unsigned(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def signed(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little", signed=True)

    def uleb128(self) -> int:
        value = 0
        for shift in range(0, _LONGEST_LEB128_BITS, 7):
            byte = self.data[self.position]
            self.position += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError("a number is too long")

    def sleb128(self) -> int:
        start = self.position
        value = self.uleb128()
        bits = 7 * (self.position - start)
        return value - (1 << bits) if value >> (bits - 1) else value

    def block(self) -> memoryview:
        """Bytes that follow their length."""
        return self.take(self.uleb128())

    def initial_length(self) -> tuple[int, int]:
        """Reads the length that opens a DWARF record: where it ends, and the size of offsets."""
        length, offset_size = self.unsigned(4), 4
        if length == 0xFFFFFFFF:
            length, offset_size = self.unsigned(8), 8
        return self.position + length, offset_size

    def string(self) -> str:
        for window in (256, _LONGEST_STRING_BYTES):
            text, ended, _ = bytes(self.data[self.position : self.position + window]).partition(
                b"\0"
            )
            if ended:
                break
        if not text and not ended:
            raise IndexError("a string lies outside its table")
        self.position += len(text) + 1
        return text.decode(errors="surrogateescape")


def string_at(table: memoryview, offset: int) -> str:
    return Cursor(table, offset).string()
