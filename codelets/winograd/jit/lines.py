"""Numba intrinsics that transform one line of vectors, a row or a column, from memory to memory.

Each is called as `(source, step, mask, target, step, count, add)`. Vectors whose bit in `mask` is
clear read as zero, and only the first `count` results are stored, or added. Constants fold away.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from profile_codelet.codelets.direct.jit.registers import (
    ADDRESS,
    FLOAT,
    Overload,
    declare,
    intrinsic,
    load,
)
from profile_codelet.codelets.layouts import LINE_FLOATS
from profile_codelet.codelets.reference import Doubles

ALL = 0xFFFF
"""As a mask or a count."""

Combine = Callable[[Sequence[float], Sequence[Any]], Any]
Transform = Callable[[Combine, list[Any]], list[Any]]


def to_points(matrix: Doubles, pairs: Sequence[float], lanes: int) -> Any:
    """Multiplies by `matrix`. The two points of a pair share an even and an odd part."""

    def transform(combine: Combine, line: list[Any]) -> list[Any]:
        points = []
        for a, plus, minus in zip(pairs, matrix[::2], matrix[1::2], strict=False):
            parts = combine((plus + minus) / 2, line), combine((plus - minus) / (2 * a), line)
            points += [combine((1, a), parts), combine((1, -a), parts)]
        return points + [combine(row, line) for row in matrix[len(points) :]]

    return _line_intrinsic(transform, matrix.shape[1], lanes)


def from_points(matrix: Doubles, pairs: Sequence[float], lanes: int) -> Any:
    """Multiplies by the transpose of `matrix`, from the sum and the difference of each pair."""
    paired = matrix.copy()
    for at in range(0, 2 * len(pairs), 2):
        plus, minus = matrix[at : at + 2]
        paired[at : at + 2] = (plus + minus) / 2, (plus - minus) / 2

    def transform(combine: Combine, line: list[Any]) -> list[Any]:
        for at in range(0, 2 * len(pairs), 2):
            line[at : at + 2] = [combine((1, sign), line[at : at + 2]) for sign in (1, -1)]
        return [combine(column, line) for column in paired.T]

    return _line_intrinsic(transform, len(matrix), lanes)


def stack_of(floats: int) -> Any:
    """An intrinsic that gives the address of that much room in its caller's frame."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        room = cgutils.alloca_once(builder, FLOAT, size=floats, zfill=False)
        room.align = 4 * LINE_FLOATS
        return room

    return intrinsic(lambda _: (ADDRESS(), emit))


def _line_intrinsic(transform: Transform, length: int, lanes: int) -> Any:
    vector, number = ir.VectorType(FLOAT, lanes), types.int64

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, source_step, mask, target, target_step, count, add = values
        zeros = context.insert_unique_const(builder.module, ".zeros", vector(None))
        padding = builder.bitcast(zeros, source.type)

        def place(start: Any, step: Any, index: int) -> Any:
            return builder.gep(start, [builder.mul(step, step.type(index))])

        def read(index: int) -> Any:
            inside = cgutils.as_bool_bit(builder, builder.and_(mask, mask.type(1 << index)))
            chosen = builder.select(inside, place(source, source_step, index), padding)
            return load(builder, chosen, vector)

        line = [read(index) for index in range(length)]
        results = transform(lambda *terms: _combine(builder, *terms), line)
        for index, result in enumerate(results):
            with builder.if_then(builder.icmp_signed(">", count, count.type(index)), likely=True):
                where = place(target, target_step, index)
                before = load(builder, builder.select(add, where, padding), vector)
                total = builder.select(add, builder.fadd(before, result), result)
                builder.store(total, builder.bitcast(where, vector.as_pointer()), align=4)

    def typed(
        _: Any, source: Any, step: Any, mask: Any, target: Any, to_step: Any, count: Any, add: Any
    ) -> Overload:
        return types.void(ADDRESS, number, number, ADDRESS, number, number, types.boolean), emit

    return intrinsic(typed)


def _combine(builder: Any, factors: Sequence[float], vectors: Sequence[Any]) -> Any:
    """The sum of the products. It begins with a factor of 1, which needs no multiplication."""
    kind = vectors[0].type
    fused = declare(builder, f"llvm.fmuladd.v{kind.count}f32", kind, [kind] * 3)
    total = None
    for factor, value in sorted(zip(factors, vectors, strict=True), key=lambda term: term[0] != 1):
        constant = kind([float(factor)] * kind.count)
        if factor and total is None:
            total = builder.fmul(value, constant)
        elif factor:
            total = builder.call(fused, [value, constant, total])
    return total
