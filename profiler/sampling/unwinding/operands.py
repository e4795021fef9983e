"""Reads the operands of unwind instructions and expressions. Past the end: IndexError."""

_RELATIVE = 0x10
_SIGNED = 0x08
_POINTER_BYTES = {0: 8, 2: 2, 3: 4, 4: 8}


class Operands:
    """`address` is where `data` lies in the program, which relative pointers need."""

    __slots__ = ("_address", "_data", "_position")

    def __init__(self, data: bytes, address: int = 0) -> None:
        self._data, self._address, self._position = data, address, 0

    def __bool__(self) -> bool:
        return self._position < len(self._data)

    def byte(self) -> int:
        self._position += 1
        return self._data[self._position - 1]

    def take(self, size: int) -> bytes:
        self._position += size
        if self._position > len(self._data):
            raise IndexError(size)
        return self._data[self._position - size : self._position]

    def block(self) -> bytes:
        return self.take(self.varying())

    def text(self) -> bytes:
        return bytes(iter(self.byte, 0))

    def fixed(self, size: int, signed: bool = False) -> int:
        return int.from_bytes(self.take(size), "little", signed=signed)

    def varying(self, signed: bool = False) -> int:
        """A LEB128 number."""
        value = 0
        for shift in range(0, 70, 7):
            byte = self.byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (0x80 << shift) if signed and byte & 0x40 else value
        raise IndexError(value)

    def pointer(self, encoding: int) -> int:
        origin = self._address + self._position if encoding & 0x70 == _RELATIVE else 0
        return origin + self.fixed(_POINTER_BYTES[encoding & 0x07], bool(encoding & _SIGNED))
