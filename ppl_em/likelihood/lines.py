"""Arithmetic on lines of numbers, a number for each unit of a block, arranged so that it vectorises."""

import numpy as np

from ppl_em.algebra.series import EXP_RANGE, exp_in_range
from ppl_em.compiled import inner_vector_kernel, kernel

BLOCK = 512


@kernel
def empty_lines(count: int, length: int) -> np.ndarray:
    """At least this long. Each starts a cache line, and the padding keeps them from competing for one set of them."""
    length += 15 - (length + 7) % 8
    room = np.empty(count * length + 8)
    first = np.int64(8 - room.ctypes.data % 64 // 8)
    return room[first : first + count * length].reshape(count, length)


@inner_vector_kernel
def exponentiate(block: np.ndarray, size: int, top: np.ndarray) -> None:
    """Replace log evidence by its ratio to each unit's largest, which goes to `top`."""
    for i in range(size):
        top[i] = block[0, i]
    for state in range(1, len(block)):
        for i in range(size):
            top[i] = block[state, i] if block[state, i] > top[i] else top[i]
    for state in range(len(block)):
        for i in range(size):
            x = block[state, i] - top[i]
            ratio = exp_in_range(x if x > -EXP_RANGE else -EXP_RANGE)
            block[state, i] = ratio if x > -EXP_RANGE else 0.0
