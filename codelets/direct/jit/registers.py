"""Numba intrinsics for a tile of vector registers, written in LLVM's vector IR.

A tile's sums are one value, so the kernel's loops stay in Python and the sums stay in registers.
The loops in this file run at compile time: they unroll over the tile's rows and columns.
"""

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.extending import models, register_model

from profile_codelet.codelets.direct.tiles import Tile

FLOAT, INT32 = ir.FloatType(), ir.IntType(32)
ADDRESS = types.CPointer(types.float32)
# Columns of the table of tiles (struct tile in native/schedule.h), up to the end of its first row.
KIND, HEIGHT, ROW_SCALARS, ROW_TARGET, ROW_AHEAD = range(5)
ROW_COLUMNS = 4

Overload = tuple[Any, Callable[..., Any]]
# What it makes is called with values, not with the types that its definition takes.
intrinsic: Callable[[Callable[..., Overload]], Callable[..., Any]] = extending.intrinsic
# No kernel allocates, so Numba's runtime is off: it would count references to every row view.
inlined = njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)


class SumsType(types.Type):  # type: ignore[misc]
    def __init__(self, tile: Tile) -> None:
        self.tile = tile
        self.vector = ir.VectorType(FLOAT, tile.lanes)
        self.ir_type = ir.ArrayType(ir.ArrayType(self.vector, tile.columns), tile.rows)
        super().__init__(f"Sums({tile.name}, {tile.lanes})")


@register_model(SumsType)
class SumsModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, sums: SumsType) -> None:
        super().__init__(manager, sums, sums.ir_type)


@intrinsic
def keep_spills_on_stack(_: Any) -> Overload:
    """For the function that calls it: a profiler's sample holds nothing below the stack pointer."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        builder.function.attributes.add("noredzone")
        return context.get_dummy_value()

    return types.none(), lower


def zeros_of(tile: Tile) -> Any:
    """An intrinsic that gives this tile's sums, all zero. The others learn the tile from them."""
    sums = SumsType(tile)
    return intrinsic(lambda _: (sums(), lambda *_: ir.Constant(sums.ir_type, None)))


@intrinsic
def address(_: Any, start: Any, offset: Any) -> Overload:
    """`offset` floats beyond an address, or into an array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = values[0] if start == ADDRESS else _data(context, builder, start, values[0])
        return builder.gep(first, [values[1]])

    return ADDRESS(start, types.int64), emit


@intrinsic
def opaque(_: Any, value: Any) -> Overload:
    """Hides a value's origin. Otherwise LLVM trades one shared index for a pointer per row."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not isinstance(value, types.UniTuple):
            return _opaque(builder, values[0])
        items = cgutils.unpack_tuple(builder, values[0])
        return cgutils.pack_array(builder, [_opaque(builder, item) for item in items])

    return value(value), emit


@intrinsic
def prefetch(_: Any, place: Any) -> Overload:
    return types.void(place), lambda context, builder, signature, values: _prefetch(
        builder, *values
    )


@intrinsic
def row_addresses(_: Any, sums: Any, start: Any, record: Any, column: Any) -> Overload:
    """For each row, `start` plus the offset in one column of the tile's record."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        fields = builder.gep(_data(context, builder, record, values[2]), [values[3]])
        offsets = (
            builder.load(_after(builder, fields, ROW_COLUMNS * row))
            for row in range(sums.tile.rows)
        )
        return cgutils.pack_array(builder, [builder.gep(values[1], [at]) for at in offsets])

    return types.UniTuple(ADDRESS, sums.tile.rows)(sums, start, record, types.int64), emit


@intrinsic
def even_rows(_: Any, sums: Any, start: Any, step: Any) -> Overload:
    """The addresses of rows that lie `step` floats apart."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        offsets = (builder.mul(values[2], values[2].type(row)) for row in range(sums.tile.rows))
        return cgutils.pack_array(builder, [builder.gep(values[1], [at]) for at in offsets])

    return types.UniTuple(ADDRESS, sums.tile.rows)(sums, start, types.int64), emit


@intrinsic
def multiply_add(_: Any, sums: Any, rows: Any, at: Any, vectors: Any) -> Overload:
    """sums[row][column] + rows[row][at] × vectors[column], and the vectors that follow."""
    tile, vector = sums.tile, sums.vector
    result = types.Tuple([sums, ADDRESS])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total, starts, offset, first_vector = values
        fused = declare(builder, f"llvm.fmuladd.v{tile.lanes}f32", vector, [vector] * 3)
        factors = [
            load(builder, _after(builder, first_vector, column * tile.lanes), vector)
            for column in range(tile.columns)
        ]
        for row, start in enumerate(cgutils.unpack_tuple(builder, starts)):
            scalars = (load if tile.dot else _broadcast)(
                builder, builder.gep(start, [offset]), vector
            )
            for column, factor in enumerate(factors):
                before = builder.extract_value(total, [row, column])
                after = builder.call(fused, [scalars, factor, before])
                total = builder.insert_value(total, after, [row, column])
        following = _after(builder, first_vector, tile.columns * tile.lanes)
        return context.make_tuple(builder, result, [total, following])

    return result(sums, rows, types.int64, vectors), emit


@intrinsic
def add_rows(_: Any, sums: Any, rows: Any) -> Overload:
    """The sums plus the results that are already at these rows."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total = values[0]
        for index, place in _places(builder, sums.tile, values[1]):
            if sums.tile.dot:
                before = builder.insert_element(sums.vector(None), builder.load(place), INT32(0))
            else:
                before = load(builder, place, sums.vector)
            after = builder.fadd(builder.extract_value(total, index), before)
            total = builder.insert_value(total, after, index)
        return total

    return sums(sums, rows), emit


@intrinsic
def store_rows(_: Any, sums: Any, rows: Any) -> Overload:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for index, place in _places(builder, sums.tile, values[1]):
            value = builder.extract_value(values[0], index)
            if sums.tile.dot:
                value = _sum_of_lanes(builder, value)
            builder.store(value, builder.bitcast(place, value.type.as_pointer()), align=4)

    return types.void(sums, rows), emit


def _places(builder: Any, tile: Tile, rows: Any) -> Iterator[tuple[list[int], Any]]:
    """Each sum's row and column, and the address of its result."""
    for row, start in enumerate(cgutils.unpack_tuple(builder, rows)):
        for column in range(tile.columns):
            yield [row, column], _after(builder, start, column * tile.channels // tile.columns)


def _opaque(builder: Any, value: Any) -> Any:
    identity = ir.FunctionType(value.type, [value.type])
    return builder.asm(identity, "", "=r,0", [value], side_effect=False)


def _data(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    return context.make_array(array_type)(context, builder, array).data


def _after(builder: Any, pointer: Any, items: int) -> Any:
    return builder.gep(pointer, [INT32(items)])


def declare(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    return cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, arguments), name)


def load(builder: Any, pointer: Any, ir_type: Any) -> Any:
    return builder.load(builder.bitcast(pointer, ir_type.as_pointer()), align=4)


def _broadcast(builder: Any, pointer: Any, vector: Any) -> Any:
    first_lane = builder.insert_element(vector(ir.Undefined), builder.load(pointer), INT32(0))
    return builder.shuffle_vector(first_lane, first_lane, ir.VectorType(INT32, vector.count)(None))


def _sum_of_lanes(builder: Any, sums: Any) -> Any:
    name = f"llvm.vector.reduce.fadd.v{sums.type.count}f32"
    reduce = declare(builder, name, FLOAT, [FLOAT, sums.type])
    return builder.call(reduce, [FLOAT(-0.0), sums], fastmath=["reassoc"])


def _prefetch(builder: Any, pointer: Any) -> None:
    hint = declare(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer.type, *[INT32] * 3])
    read, all_levels, data = INT32(0), INT32(3), INT32(1)
    builder.call(hint, [pointer, read, all_levels, data])
