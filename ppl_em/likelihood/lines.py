"""Arithmetic on lines of numbers, a number for each unit of a block, arranged so that it vectorises."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ppl_em.compiled import inner_vector_kernel, kernel, vector_kernel

BLOCK = 512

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


@kernel
def times(a: float, b: float) -> float:
    """A product that is taken once, however many sums use it."""
    return a * b


@vector_kernel
def logarithm(x: float) -> float:
    """Of a positive number, by a series that vectorises as the library's does not."""
    twos = (_as_bits(x) - _ROOT_HALF_BITS) >> 52
    mantissa = _as_float(_as_bits(x) - (twos << 52))
    ratio, series = less(mantissa, 1.0) / (mantissa + 1.0), 0.0
    for coefficient in _LOG_SERIES:
        series = series * (ratio * ratio) + coefficient
    return np.int32(twos) * _LOG_2 + ratio * series


@inner_vector_kernel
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
