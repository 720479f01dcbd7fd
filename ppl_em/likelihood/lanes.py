"""Eight numbers that kernels add, multiply and divide as one, for loops that the compiler cannot vectorise itself.

Tables are two-dimensional and C-ordered, and no index is checked.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


_lanes = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _lane(index: int) -> Any:
    return ir.Constant(ir.IntType(32), index)


def _joined(builder: Any, numbers: list[Any]) -> Any:
    vector = ir.Constant(_VECTOR, None)
    for index, number in enumerate(numbers):
        vector = builder.insert_element(vector, number, _lane(index))
    return vector


def _cells(context: Any, builder: Any, signature: Any, arguments: Any, step: Any = None) -> list[Any]:
    """A pointer to `table[row, column]`; with a step, also to the cells that many rows on from each other."""
    table = context.make_array(signature.args[0])(context, builder, arguments[0])
    width = builder.extract_value(table.shape, 1)
    cells = [builder.gep(table.data, [builder.add(builder.mul(arguments[1], width), arguments[2])])]
    while step is not None and len(cells) < LANES:
        cells.append(builder.gep(cells[-1], [builder.mul(step, width)]))
    return cells


@intrinsic
def every(typing: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _joined(builder, [arguments[0]] * LANES)

    return _lanes(types.float64), generate


@intrinsic
def across(typing: Any, table: Any, row: Any, column: Any) -> Any:
    """`table[row, column : column + LANES]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (cell,) = _cells(context, builder, signature, arguments)
        return builder.load(builder.bitcast(cell, _VECTOR.as_pointer()), align=8)

    return _lanes(table, types.intp, types.intp), generate


@intrinsic
def put_across(typing: Any, table: Any, row: Any, column: Any, numbers: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        (cell,) = _cells(context, builder, signature, arguments)
        builder.store(arguments[3], builder.bitcast(cell, _VECTOR.as_pointer()), align=8)

    return types.none(table, types.intp, types.intp, _lanes), generate


@intrinsic
def down(typing: Any, table: Any, row: Any, column: Any, step: Any) -> Any:
    """`table[row::step, column]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells = _cells(context, builder, signature, arguments, arguments[3])
        return _joined(builder, [builder.load(cell) for cell in cells])

    return _lanes(table, types.intp, types.intp, types.intp), generate


@intrinsic
def put_down(typing: Any, table: Any, row: Any, column: Any, step: Any, numbers: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for index, cell in enumerate(_cells(context, builder, signature, arguments, arguments[3])):
            builder.store(builder.extract_element(arguments[4], _lane(index)), cell)

    return types.none(table, types.intp, types.intp, types.intp, _lanes), generate


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=("contract",))

        return _lanes(_lanes, _lanes), generate

    @overload(operation, inline="always")
    def on_lanes(a: Any, b: Any) -> Any:
        def applied(a: Any, b: Any) -> Any:
            return apply(a, b)

        return applied if a == b == _lanes else None


for _pair in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul"), (operator.truediv, "fdiv")):
    _define(*_pair)
