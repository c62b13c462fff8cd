"""Four floats in one register, for Numba kernels.

A cubic B-spline has four values in each row, and Numba does not vectorise a loop so short. These
operations say it outright. Positions count elements from the start of a C-contiguous float64
array, and are not checked.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import models, register_model

from batten.jit import INTERPRETED, Function

_VECTOR = ir.VectorType(ir.DoubleType(), 4)
_LANE = ir.IntType(32)


class _Quad(types.Type):
    def __init__(self) -> None:
        super().__init__(name="quad")


_QUAD = _Quad()


@register_model(_Quad)
class _QuadModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def intrinsic(plain: Function) -> Callable[[Function], Function]:
    """Declare an operation. `plain` does the same with NumPy, for when Numba's compiler is switched off."""
    return lambda typed: plain if INTERPRETED else extending.intrinsic(typed)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


@intrinsic(lambda array, position: array.flat[position : position + 4])
def load(typing: Any, array: Any, position: Any) -> Any:
    """The four elements of `array` from `position` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return _QUAD(array, types.intp), emit


@intrinsic(lambda array, position, quad: array.put(range(position, position + 4), quad))
def store(typing: Any, array: Any, position: Any, quad: Any) -> Any:
    """Overwrite the four elements of `array` from `position` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return types.void(array, types.intp, _QUAD), emit


@intrinsic(lambda number: np.full(4, number))
def splat(typing: Any, number: Any) -> Any:
    """Four copies of `number`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        quad = _VECTOR(ir.Undefined)
        for lane in range(4):
            quad = builder.insert_element(quad, args[0], _LANE(lane))
        return quad

    return _QUAD(types.float64), emit


@intrinsic(lambda quad, first: np.where(np.arange(4) < first, 0.0, quad))
def from_lane(typing: Any, quad: Any, first: Any) -> Any:
    """The quad with zeros in the lanes before `first`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kept = args[0]
        for lane in range(3):
            dropped = builder.icmp_signed(">", args[1], args[1].type(lane))
            value = builder.select(dropped, ir.DoubleType()(0), builder.extract_element(kept, _LANE(lane)))
            kept = builder.insert_element(kept, value, _LANE(lane))
        return kept

    return _QUAD(_QUAD, types.intp), emit


@intrinsic(lambda a, b, c: a * b + c)
def muladd(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(builder.fmul(args[0], args[1], flags=["contract"]), args[2], flags=["contract"])

    return _QUAD(_QUAD, _QUAD, _QUAD), emit


@intrinsic(np.multiply)
def times(typing: Any, a: Any, b: Any) -> Any:
    """a·b, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fmul(args[0], args[1])

    return _QUAD(_QUAD, _QUAD), emit


@intrinsic(np.sum)
def total(typing: Any, quad: Any) -> Any:
    """The sum of the four lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, c, d = (builder.extract_element(args[0], _LANE(lane)) for lane in range(4))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float64(_QUAD), emit
