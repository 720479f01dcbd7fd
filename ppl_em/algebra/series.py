"""Exponentials and logarithms by series, which vectorise. The library's take one value at a time."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ppl_em.compiled import inline_kernel, kernel, vector_kernel

EXP_RANGE = 700.0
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
def less(a: float, b: float) -> float:
    """A subtraction that is never reordered with the products that follow it."""
    return a - b


@kernel
def times(a: float, b: float) -> float:
    """A product that is taken once, however many sums use it."""
    return a * b


@vector_kernel
def _log_near_one(excess: float) -> float:
    """Of `1 + excess`, between the roots of a half and of two."""
    ratio, series = excess / (excess + 2.0), 0.0
    for coefficient in _LOG_SERIES:
        series = series * (ratio * ratio) + coefficient
    return ratio * series


@vector_kernel
def logarithm(x: float) -> float:
    """Of a positive number."""
    twos = (_as_bits(x) - _ROOT_HALF_BITS) >> 52
    return np.int32(twos) * _LOG_2 + _log_near_one(less(_as_float(_as_bits(x) - (twos << 52)), 1.0))


@vector_kernel
def exp_in_range(x: float) -> float:
    twos = np.floor(x * (1 / _LOG_2) + 0.5)
    rest, series = x - twos * _LOG_2, 0.0
    for coefficient in _EXP_SERIES:
        series = (series + coefficient) * rest
    return (series + 1.0) * _as_float((np.int64(np.int32(twos)) + 1023) << 52)


@inline_kernel
def exponential(x: float) -> float:
    """Squaring the root overflows and underflows where the function does."""
    half = 0.5 * x if x > -2 * EXP_RANGE else -EXP_RANGE
    root = exp_in_range(half if half < EXP_RANGE else EXP_RANGE)
    return root * root if x == x else x


@inline_kernel
def sigmoid(x: float) -> float:
    return 1.0 / (1.0 + exponential(-x))


@inline_kernel
def softplus(x: float) -> float:
    small = exponential(-abs(x))
    halved = small > 0.4
    return (x if x > 0 else 0.0) + (_log_near_one(0.5 * (small - 1.0) if halved else small) + _LOG_2 * halved)
