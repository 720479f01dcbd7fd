"""Arithmetic on lines of numbers, a number for each unit of a block, arranged so that it vectorises."""

from typing import Any

import numpy as np
from numba import carray, types
from numba.core import cgutils
from numba.extending import intrinsic

from ppl_em.compiled import kernel, vector_kernel

BLOCK = 512
# Products are taken this many lines by this many at a time, which keeps their sums in registers.
TILE = 4
_TILE_CELLS = (0,) * TILE**2
# The compiler knows the length of a tuple, and unrolls a loop over it.
WHOLE_TILE, HALF_TILE = tuple(range(TILE)), tuple(range(TILE // 2))

_LOG_2 = float(np.log(2.0))
_EXP_SERIES = tuple(1 / np.cumprod(np.arange(1.0, 13.0))[::-1])
_LOG_SERIES = tuple(2 / np.arange(19.0, 0.0, -2.0))
_ROOT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))


@intrinsic
def _as_float(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.float64))

    return types.float64(types.int64), generate


@intrinsic
def _as_bits(typing: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.int64))

    return types.int64(types.float64), generate


@intrinsic
def stack_room(typing: Any, like: Any) -> Any:
    """Room for as many numbers as a tuple has. On the stack, the compiler can keep them in registers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_value_type(types.float64), size=like.count)

    return types.CPointer(types.float64)(like), generate


@kernel
def empty_lines(count: int, length: int) -> np.ndarray:
    """At least this long. Each starts a cache line, and the padding keeps them from competing for one set of them."""
    length += 15 - (length + 7) % 8
    room = np.empty(count * length + 8)
    first = np.int64(8 - room.ctypes.data % 64 // 8)
    return room[first : first + count * length].reshape(count, length)


@kernel
def less(a: float, b: float) -> float:
    """A subtraction that is never reordered with the products that follow it."""
    return a - b


@vector_kernel
def logarithm(x: float) -> float:
    """Of a positive number, by a series that vectorises as the library's does not."""
    twos = (_as_bits(x) - _ROOT_HALF_BITS) >> 52
    mantissa = _as_float(_as_bits(x) - (twos << 52))
    ratio, series = less(mantissa, 1.0) / (mantissa + 1.0), 0.0
    for coefficient in _LOG_SERIES:
        series = series * (ratio * ratio) + coefficient
    return np.int32(twos) * _LOG_2 + ratio * series


@vector_kernel
def exponentiate(block: np.ndarray, size: int, top: np.ndarray) -> None:
    """Replace log evidence by its ratio to each unit's largest, which goes to `top`.

    The library's `exp` takes one value at a time; this range reduction and series vectorise.
    """
    for i in range(size):
        top[i] = block[0, i]
    for state in range(1, len(block)):
        for i in range(size):
            top[i] = block[state, i] if block[state, i] > top[i] else top[i]
    for state in range(len(block)):
        for i in range(size):
            x = block[state, i] - top[i]
            bounded = x if x > -700.0 else -700.0
            twos = np.floor(bounded * (1 / _LOG_2) + 0.5)
            rest = bounded - twos * _LOG_2
            series = 0.0
            for coefficient in _EXP_SERIES:
                series = (series + coefficient) * rest
            ratio = (series + 1.0) * _as_float((np.int64(np.int32(twos)) + 1023) << 52)
            block[state, i] = ratio if x > -700.0 else 0.0


@vector_kernel
def add_form(out: np.ndarray, left: np.ndarray, right: np.ndarray, tile: np.ndarray, rows: tuple[int, ...]) -> None:
    """For each unit, `out += left[rows] @ tile[rows] @ right[:TILE]`."""
    weights = carray(stack_room(_TILE_CELLS), (TILE, TILE))
    for j in range(TILE):
        for m in range(TILE):
            weights[j, m] = tile[j, m]
    for i in range(len(out)):
        total = out[i]
        for j in range(len(rows)):
            inner = 0.0
            for m in range(TILE):
                inner += weights[j, m] * right[m, i]
            total += inner * left[j, i]
        out[i] = total


@vector_kernel
def cross(tile: np.ndarray, left: np.ndarray, right: np.ndarray, size: int, rows: tuple[int, ...]) -> None:
    """`tile[rows] = left[rows, :size] @ right[:TILE, :size].T`."""
    sums = carray(stack_room(_TILE_CELLS), (TILE, TILE))
    for j in range(TILE):
        for m in range(TILE):
            sums[j, m] = 0.0
    for i in range(size):
        for j in range(len(rows)):
            for m in range(TILE):
                sums[j, m] += left[j, i] * right[m, i]
    for j in range(TILE):
        for m in range(TILE):
            tile[j, m] = sums[j, m]
