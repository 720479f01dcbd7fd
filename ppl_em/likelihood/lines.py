"""Arithmetic on lines of numbers, a number for each unit of a block, arranged so that it vectorises."""

import numpy as np

from ppl_em.algebra.arrays import packed
from ppl_em.algebra.series import EXP_RANGE, exp_in_range
from ppl_em.compiled import inner_vector_kernel, kernel

BLOCK = 512
_COPIED = 4096


@kernel
def empty_lines(count: int, length: int) -> np.ndarray:
    """At least this long. Each starts a cache line, and the padding keeps them from competing for one set of them."""
    length += 15 - (length + 7) % 8
    room = np.empty(count * length + 8)
    first = np.int64(8 - room.ctypes.data % 64 // 8)
    return room[first : first + count * length].reshape(count, length)


def stacked_lines(blocks: list[np.ndarray], units: int, spare: int = 0) -> np.ndarray:
    """Blocks of lines as one, with some `spare` lines of zeros."""
    # A lone block is not copied, which matters for a very long series.
    if len(blocks) == 1 and not spare:
        return packed(blocks[0], float)
    stacked, line = empty_lines(sum(map(len, blocks)) + spare, units), 0
    for block in blocks:
        _copy(block, stacked[line : line + len(block)], units)
        line += len(block)
    stacked[line:] = 0
    return stacked


def _copy(block: np.ndarray, room: np.ndarray, units: int) -> None:
    # In pieces that stay in the cache, since points arrive with their dimensions side by side.
    for begin in range(0, units, _COPIED):
        room[:, begin : min(begin + _COPIED, units)] = block[:, begin : min(begin + _COPIED, units)]


def runs_by_unit(unit: np.ndarray, units: int) -> tuple[np.ndarray, np.ndarray]:
    """The order that sorts entries by unit, and where each unit's run begins. Both are empty with no entries."""
    if not len(unit):
        return np.zeros(0, np.int64), np.zeros(0, np.int32)
    order = np.argsort(unit, kind="stable")
    return order, np.repeat(np.arange(len(unit) + 1, dtype=np.int32), np.diff(unit[order], prepend=-1, append=units))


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
