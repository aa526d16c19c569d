"""Short rows of floats in vector registers, for the compiled loops.

Numba vectorizes long loops, but leaves a row of ten states to scalar instructions. Here a row with as many floats as
the tuple ``hint`` is one LLVM vector, which LLVM splits to suit the processor. Where ``hint`` is too short to gain from
that, a row is one plain float, and a loop takes ``pieces`` of them.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

_FAST = ("reassoc", "contract", "nsz")


class _Lanes(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes({count})")


def _count(hint: Any) -> int:
    return len(hint) if len(hint) > 3 else 1


def _type(count: int) -> Any:
    return ir.DoubleType() if count == 1 else ir.VectorType(ir.DoubleType(), count)


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, _type(lanes.count))


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, count: int) -> Any:
    """To the row that begins at the place ``arguments[1]`` of the array ``arguments[0]``."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _type(count).as_pointer())


@intrinsic
def pieces(_: Any, size: Any, hint: Any) -> Any:
    """How many rows make up ``size`` floats."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return arguments[0] if _count(hint) == 1 else context.get_constant(types.uint64, 1)

    return types.uint64(types.uint64, hint), emit


@intrinsic
def load(_: Any, array: Any, place: Any, hint: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments, _count(hint)), align=8)

    return _Lanes(_count(hint))(array, types.uint64, hint), emit


@intrinsic
def store(_: Any, array: Any, place: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments, row.count), align=8)

    return types.void(array, types.uint64, row), emit


@intrinsic
def zeros(_: Any, hint: Any) -> Any:
    return _Lanes(_count(hint))(hint), lambda *_: _type(_count(hint))(None)


@intrinsic
def added(_: Any, row: Any, factor: Any, other: Any) -> Any:
    """``row + factor * other``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factors = arguments[1] if row.count == 1 else _type(row.count)(None)
        for lane in range(row.count if row.count > 1 else 0):
            factors = builder.insert_element(factors, arguments[1], ir.IntType(32)(lane))
        return builder.fadd(arguments[0], builder.fmul(factors, arguments[2], flags=_FAST), flags=_FAST)

    return row(row, types.float64, row), emit


@intrinsic
def times(_: Any, row: Any, other: Any) -> Any:
    return row(row, row), lambda context, builder, signature, rows: builder.fmul(*rows, flags=_FAST)


@intrinsic
def total(_: Any, row: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if row.count == 1:
            return arguments[0]
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _type(row.count)])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{row.count}f64")
        return builder.call(reduce, [ir.DoubleType()(-0.0), arguments[0]], fastmath=_FAST)

    return types.float64(row), emit
