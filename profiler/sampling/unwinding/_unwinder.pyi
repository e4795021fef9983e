from array import array
from collections.abc import Iterator

from profile_codelet.profiler.sampling.process.address_space import AddressSpace
from profile_codelet.profiler.sampling.unwinding.sites import SiteDescriber

class Unwinder:
    def __init__(
        self,
        describer: SiteDescriber,
        register_count: int,
        stack_pointer: int,
        frame_pointer: int,
        return_address: int,
        code_address_mask: int,
        most_edges: int,
        is_from_file: bool,
        /,
    ) -> None: ...
    def fold(
        self,
        addresses: array[int],
        states: Iterator[tuple[AddressSpace, bytes, bytes, bytes]],
        has_stacks: bool,
        /,
    ) -> tuple[bytes, bytes, bytes]:
        """A state is a sample's address space, registers, and the two pieces of its stack.

        In a file's sample, a second piece alone is perf's chain of addresses.
        Gives for each: its frame in four bytes, whether it waits, and whether it was cut short.
        """

    def trail(
        self, space: AddressSpace, address: int, registers: bytes, stack: bytes, /
    ) -> list[tuple[tuple[int, int], bytes]]:
        """The file and offset, and the registers, of a sample's nearest frames.

        It follows unwind rules only, since a guessed caller's registers are not known.
        """

    def with_python(self, frame: int, stack: int, /) -> int:
        """The copy of a sample's frame that has this Python stack."""

    def frames(self) -> list[tuple[int, int, int, int]]:
        """The file, the offset, the caller and the Python stack of each."""

    def begin_batch(self) -> None:
        """Provisional sites are described again after this."""

    def forget_sites(self) -> None: ...
