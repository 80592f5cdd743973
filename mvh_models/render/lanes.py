"""Sixteen float32 values as one number in Numba's kernels, which LLVM maps to the machine's vector registers.

Numba does not vectorise the short, branching loops of a splat by itself. Lanes have `+`, `-`, `*` and `/`, and a plain
number stands for itself in every lane. They live in the rows of C-contiguous float32 arrays with `LANES` columns.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

from mvh_models.render.compiling import serial

LANES = 16
Lanes = Any
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_ROWS = types.Array(types.float32, 2, "C")


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))
_operation: Callable[[Any], Any] = intrinsic


def _lanewise(emit: Callable[..., Any], result: Any, *operands: Any) -> tuple[Any, Callable[..., Any]]:
    """An intrinsic's signature and code, where `emit` takes LLVM's builder and the operands as vectors."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def spread(value: Any, kind: Any) -> Any:
            first = builder.insert_element(
                _FLOATS(None), context.cast(builder, value, kind, types.float32), ir.IntType(32)(0)
            )
            return builder.shuffle_vector(first, first, _INTEGERS(None))

        pairs = zip(values, operands, strict=True)
        return emit(builder, *(value if kind == _LANES else spread(value, kind) for value, kind in pairs))

    return result(*operands), generate


def _define(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    apply = _operation(lambda typing, a, b: _lanewise(getattr(ir.IRBuilder, instruction), _LANES, a, b))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if _LANES in (a, b) else None)


for _pair in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul"), (operator.truediv, "fdiv")):
    _define(*_pair)


@_operation
def if_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` where `a < b`, and `otherwise` elsewhere, which includes NaN."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return _lanewise(emit, _LANES, a, b, then, otherwise)


@_operation
def everywhere(typing: Any, number: Any) -> Any:
    return _lanewise(lambda builder, lanes: lanes, _LANES, number)


@_operation
def total(typing: Any, lanes: Any) -> Any:
    def emit(builder: Any, lanes: Any) -> Any:
        for distance in (8, 4, 2, 1):
            partners = _INTEGERS([lane ^ distance for lane in range(LANES)])
            lanes = builder.fadd(lanes, builder.shuffle_vector(lanes, lanes, partners))
        return builder.extract_element(lanes, ir.IntType(32)(0))

    return _lanewise(emit, types.float32, lanes)


@_operation
def _rounded(typing: Any, lanes: Any) -> Any:
    def emit(builder: Any, lanes: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        return builder.call(get_or_insert_function(builder.module, kind, f"llvm.rint.v{LANES}f32"), [lanes])

    return _lanewise(emit, _LANES, lanes)


@_operation
def _power_of_two(typing: Any, whole: Any) -> Any:
    def emit(builder: Any, whole: Any) -> Any:
        exponent = builder.add(builder.fptosi(whole, _INTEGERS), _INTEGERS([127] * LANES))
        return builder.bitcast(builder.shl(exponent, _INTEGERS([23] * LANES)), _FLOATS)

    return _lanewise(emit, _LANES, whole)


@serial
def exp(x: Lanes) -> Lanes:
    """Within a few roundings between -30 and 30, and constant beyond."""
    x = if_less(-30, x, if_less(x, 30, x, 30), -30)
    whole = _rounded(x * (1 / np.log(2)))
    r = x - whole * np.log(2)
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * _power_of_two(whole)


def _address(context: Any, builder: Any, rows: Any, row: Any) -> Any:
    data = context.make_array(_ROWS)(context, builder, rows).data
    return builder.gep(builder.bitcast(data, _FLOATS.as_pointer()), [row])


@_operation
def load(typing: Any, rows: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, *values), align=4)

    return _LANES(_ROWS, types.intp), generate


@_operation
def store(typing: Any, rows: Any, row: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, *values[:2]), align=4)
        return context.get_dummy_value()

    return types.none(_ROWS, types.intp, _LANES), generate
