from array import array

from profile_codelet.profiler.sampling.unwinding.sites import Site

def climb(
    sites: list[Site],
    known: dict[int, Site],
    registers: array[int],
    stack: bytes | memoryview,
    stack_start: int,
    stack_pointer: int,
    return_address: int,
    code_address_mask: int,
    /,
) -> None: ...
