"""Array helpers that keep broadcast data small."""

from typing import Any

import numpy as np

from ppl_em.compiled import kernel


def compact(array: np.ndarray, keep_last: int = 0) -> np.ndarray:
    """Shrink each broadcast axis back to length one, sparing the last `keep_last` axes."""
    strides = array.strides[: array.ndim - keep_last]
    return array[(*(slice(0, 1) if stride == 0 else slice(None) for stride in strides), ...)]


def packed(array: np.ndarray, dtype: Any) -> np.ndarray:
    """Contiguous and writable, so that each kernel is compiled for one array type. It is copied only if need be."""
    return np.require(array, dtype, ["C", "W", "E"])


def flat_rows(array: np.ndarray, shape: tuple[int, ...], core: int = 0) -> np.ndarray:
    """Broadcast the batch axes to `shape` and flatten them, with no copy if all rows are one."""
    core_shape = array.shape[array.ndim - core :]
    rows = (int(np.prod(shape)), *core_shape)
    small = compact(array, core)
    if small.size == np.prod(core_shape):
        return np.broadcast_to(small.reshape(core_shape), rows)
    return np.broadcast_to(array, shape + core_shape).reshape(rows)


@kernel
def mixed(code: int, value: int) -> int:
    """Fold a value into a 64-bit hash."""
    code = (code ^ value) * -7046029254386353131
    code = (code ^ ((code >> 32) & 0xFFFFFFFF)) * -4658895280553007687
    return code ^ ((code >> 29) & 0x7FFFFFFFF)


@kernel
def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    size = 2
    while size < 2 * len(rows):
        size *= 2
    table = np.full(size, -1, np.int32)
    first = np.empty(len(rows), np.int32)
    codes = np.empty(len(rows), np.int32)
    found = 0
    for i in range(len(rows)):
        code = np.int64(1)
        for column in range(rows.shape[1]):
            code = mixed(code, rows[i, column])
        slot = code & (size - 1)
        while table[slot] >= 0:
            other, column = first[table[slot]], 0
            while column < rows.shape[1] and rows[other, column] == rows[i, column]:
                column += 1
            if column == rows.shape[1]:
                break
            slot = (slot + 1) & (size - 1)
        if table[slot] < 0:
            table[slot], first[found] = found, i
            found += 1
        codes[i] = table[slot]
    return first[:found].copy(), codes


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row first appears, and which of them each row is."""
    rows = rows.reshape(len(rows), int(np.prod(rows.shape[1:])))
    if rows.dtype.kind == "f":
        rows = (rows.astype(np.float64) + 0.0).view(np.int64)
    return _distinct(packed(rows, np.int64))
