"""Counts what one iteration does."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from profile_codelet.profiler.isa.branches import Flow
from profile_codelet.profiler.isa.operation import DIVIDE_KINDS, FLOAT_KINDS, Operation
from profile_codelet.profiler.model.cost import InstructionMix, Stream


def instruction_mix(
    path: Sequence[Operation], streams: Sequence[Stream], spills: Collection[int]
) -> InstructionMix:
    streaming = {address for stream in streams for address in stream.addresses}
    work = [operation for operation in path if operation.kind in FLOAT_KINDS] or [
        operation for operation in path if operation.address in streaming
    ]
    packed = [operation for operation in work if operation.vector_bits]
    accesses = [operation.access for operation in path if operation.access]
    kinds = Counter(operation.kind for operation in path)
    return InstructionMix(
        instructions=len(path),
        flops=sum(operation.flops for operation in path),
        load_bytes=sum(access.size_bytes for access in accesses if access.loads),
        store_bytes=sum(access.size_bytes for access in accesses if access.stores),
        vectorised_pct=100 * len(packed) / len(work) if work else None,
        vector_bits=_commonest(operation.vector_bits for operation in packed),
        element_bits=_commonest(map(_element_bits, work)),
        legacy_sse=any(operation.legacy_sse for operation in packed),
        spill_loads=sum(path[index].loads for index in spills),
        spill_stores=sum(path[index].stores for index in spills),
        gathers=kinds["gather"],
        divides=sum(kinds[kind] for kind in DIVIDE_KINDS),
        integer_divides=kinds["integer_divide"],
        square_roots=kinds["sqrt"],
        calls=kinds["call"],
        branches=sum(op.branch.flow is Flow.CONDITIONAL for op in path if op.branch),
    )


def _element_bits(operation: Operation) -> int:
    if operation.element_bits or operation.vector_bits or operation.access is None:
        return operation.element_bits
    return 8 * operation.access.size_bytes


def _commonest(values: Iterable[int]) -> int:
    counts = Counter(value for value in values if value)
    return max(counts, key=lambda value: (counts[value], value), default=0)
