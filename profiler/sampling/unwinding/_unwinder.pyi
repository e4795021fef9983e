from array import array

from profile_codelet.profiler.sampling.process.address_space import AddressSpace
from profile_codelet.profiler.sampling.unwinding.sites import SiteDescriber

class Unwinder:
    def __init__(
        self,
        describer: SiteDescriber,
        register_count: int,
        stack_pointer: int,
        return_address: int,
        code_address_mask: int,
        most_edges: int,
        /,
    ) -> None: ...
    def fold(
        self,
        spaces: tuple[AddressSpace, ...],
        addresses: array[int],
        registers: tuple[bytes, ...],
        stacks: tuple[bytes | memoryview, ...],
        has_stacks: bool,
        /,
    ) -> tuple[bytes, bytes, bytes]:
        """For each sample: its frame in four bytes, whether it waits, whether it was cut short."""

    def frames(self) -> list[tuple[int, int, int]]:
        """The file, the offset and the caller of each."""

    def begin_batch(self) -> None:
        """Provisional sites are described again after this."""

    def forget_sites(self) -> None: ...
