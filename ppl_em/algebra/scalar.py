"""The scalar operations that an expression may hold, with their values and derivatives."""

import math

import numpy as np

from ppl_em.algebra.series import exponential, sigmoid, softplus
from ppl_em.compiled import kernel

# Leaves. A parameter is differentiated; a context value is held fixed.
CONSTANT, PARAMETER, CONTEXT = range(3)
# Many operands. SUM adds up products of pairs. CALL hands its operands to Python, RESULT is one output.
SUM, LOGSUMEXP, SELECT, CALL, RESULT = range(3, 8)
# Smooth functions of a first operand. The second is a constant, where one is needed.
POWER, EXP, LOG, LOG1P, EXPM1, SIGMOID, SOFTPLUS, LOG1MEXP = range(8, 16)
GAMMALN, LOG_RISING, ERF, ERFC, ERFCX, SIN, TANH = range(16, 23)
# Not smooth. From ANGLE on, they carry no gradient.
ABS, ANGLE, SIGN, LESS, LESS_EQUAL, EQUAL, AND, OR, NOT = range(23, 32)

_SERIES_FROM = 15.0
_ROOT_PI = math.sqrt(math.pi)


@kernel
def _stirling_remainder(x: float) -> float:
    r = 1.0 / (x * x)
    return (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r / 1188)))) / x


@kernel
def _digamma_less_log(x: float) -> float:
    r = 1.0 / (x * x)
    return -0.5 / x - r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r * (1 / 240 - r / 132))))


@kernel
def _digamma(x: float) -> float:
    total = 0.0
    if x < 0:
        total, x = -math.pi / math.tan(math.pi * x), 1.0 - x
    while x < _SERIES_FROM:
        total -= 1.0 / x
        x += 1.0
    return total + math.log(x) + _digamma_less_log(x)


@kernel
def _erfcx(x: float) -> float:
    if x < 20.0:
        return math.exp(x * x) * math.erfc(x)
    r = 0.5 / (x * x)
    return (1 - r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r * (1 - 9 * r * (1 - 11 * r)))))) / (x * _ROOT_PI)


@kernel
def _power(a: float, b: float) -> float:
    if b == 2.0:
        return a * a
    if b == -1.0:
        return 1.0 / a
    if b == -2.0:
        return 1.0 / (a * a)
    if b == 0.5:
        return np.sqrt(a)
    return a if b == 1.0 else a**b


@kernel
def _log_rising(a: float, b: float) -> float:
    """log Γ(a + b) - log Γ(a), without the cancellation that a large `a` brings."""
    if a < _SERIES_FROM:
        return math.lgamma(a + b) - math.lgamma(a) if a > 0 else np.nan
    remainder = _stirling_remainder(a + b) - _stirling_remainder(a)
    return (a - 0.5) * math.log1p(b / a) + b * (math.log(a + b) - 1.0) + remainder


@kernel
def value_of(op: int, a: float, b: float) -> float:
    if op == POWER:
        return _power(a, b)
    if op == EXP:
        return exponential(a)
    if op == LOG:
        return np.log(a)
    if op == LOG1P:
        return np.log1p(a)
    if op == EXPM1:
        return math.expm1(a)
    if op == SIGMOID:
        return sigmoid(a)
    if op == SOFTPLUS:
        return softplus(a)
    if op == LOG1MEXP:
        return np.log1p(-math.exp(a)) if a < -0.7 else np.log(-math.expm1(a))
    if op == GAMMALN:
        return math.lgamma(a)
    if op == LOG_RISING:
        return _log_rising(a, b)
    if op == ERF:
        return math.erf(a)
    if op == ERFC:
        return math.erfc(a)
    if op == ERFCX:
        return _erfcx(a)
    if op == SIN:
        return math.sin(a)
    if op == TANH:
        return math.tanh(a)
    if op == ABS:
        return abs(a)
    if op == ANGLE:
        return math.atan2(a, b)
    if op == SIGN:
        return np.sign(a)
    if op == LESS:
        return 1.0 * (a < b)
    if op == LESS_EQUAL:
        return 1.0 * (a <= b)
    if op == EQUAL:
        return 1.0 * (a == b)
    if op == AND:
        return 1.0 * (a != 0 and b != 0)
    if op == OR:
        return 1.0 * (a != 0 or b != 0)
    return 1.0 * (a == 0)


@kernel
def slope_of(op: int, a: float, b: float, value: float) -> float:
    """The derivative in the first operand."""
    if op == POWER:
        return b * (value / a if a != 0 else _power(a, b - 1.0))
    if op == EXP:
        return value
    if op == LOG:
        return 1.0 / a
    if op == LOG1P:
        return 1.0 / (1.0 + a)
    if op == EXPM1:
        return math.exp(a)
    if op == SIGMOID:
        return value * sigmoid(-a)
    if op == SOFTPLUS:
        return sigmoid(a)
    if op == LOG1MEXP:
        return -1.0 / math.expm1(-a)
    if op == GAMMALN:
        return _digamma(a)
    if op == LOG_RISING:
        if a < _SERIES_FROM:
            return _digamma(a + b) - _digamma(a)
        return math.log1p(b / a) + (_digamma_less_log(a + b) - _digamma_less_log(a))
    if op == ERF:
        return 2.0 / _ROOT_PI * math.exp(-a * a)
    if op == ERFC:
        return -2.0 / _ROOT_PI * math.exp(-a * a)
    if op == ERFCX:
        return 2.0 * a * value - 2.0 / _ROOT_PI
    if op == SIN:
        return math.cos(a)
    if op == TANH:
        return 1.0 - value * value
    return np.sign(a) if op == ABS else 0.0


@kernel
def product(a: float, b: float) -> float:
    """Zero times anything is zero."""
    return a * b if (a != 0) & (b != 0) else 0.0


@kernel
def values_of(op: int, a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """The links of regressions have loops of their own, which vectorise."""
    for i in range(len(out) if op == EXP else 0):
        out[i] = exponential(a[i])
    for i in range(len(out) if op == SIGMOID else 0):
        out[i] = sigmoid(a[i])
    for i in range(len(out) if op == SOFTPLUS else 0):
        out[i] = softplus(a[i])
    for i in range(0 if op in (EXP, SIGMOID, SOFTPLUS) else len(out)):
        out[i] = value_of(op, a[i], b[i])


@kernel
def slopes_of(op: int, a: np.ndarray, b: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out) if op == SOFTPLUS else 0):
        out[i] = sigmoid(a[i])
    for i in range(0 if op == SOFTPLUS else len(out)):
        out[i] = slope_of(op, a[i], b[i], values[i])
