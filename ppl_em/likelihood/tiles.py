"""Products of a multivariate Normal's residuals, a few lines by a few at a time so that their sums stay in registers.

`points` is (lines, units), with lines to spare after the last. Coefficients and sums of products are the lower
triangle, packed by rows. Residuals are taken afresh in each tile, which costs less than storing them.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ppl_em.algebra.series import less, times
from ppl_em.compiled import inner_vector_kernel

TILE = 4
# The compiler knows the length of a tuple, and unrolls a loop over it.
_CELLS, _WHOLE, _HALF = (0,) * TILE**2, (0,) * TILE, (0,) * (TILE // 2)
_ON_DIAGONAL, _BELOW = (0,), ()


@intrinsic
def _stack_room(typing: Any, like: Any) -> Any:
    """Room for as many numbers as a tuple has. On the stack, the compiler can keep them in registers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_value_type(types.float64), size=like.count)

    return types.CPointer(types.float64)(like), generate


@inner_vector_kernel
def _visit_tile(
    points: np.ndarray,
    begin: int,
    centre: np.ndarray,
    line: np.ndarray,
    triangle: np.ndarray,
    corner: tuple[int, int],
    rows: tuple[int, ...],
    on_diagonal: tuple[int, ...],
    collect: tuple[int, ...],
) -> None:
    (top, side), last = corner, len(centre) - 1
    tile, own, other = _stack_room(_CELLS), points[top:], points[side:]
    own_centre, other_centre = _stack_room(_WHOLE), _stack_room(_WHOLE)
    for j in range(TILE):
        own_centre[j], other_centre[j] = centre[min(top + j, last)], centre[min(side + j, last)]
        for m in range(TILE):
            is_used = not len(collect) and side + m <= top + j <= last
            tile[j * TILE + m] = triangle[(top + j) * (top + j + 1) // 2 + side + m] if is_used else 0.0
    for i in range(len(line)):
        at, total = np.uint64(begin + i), line[i]
        for j in range(len(rows)):
            residual, inner = less(own[j, at], own_centre[j]), 0.0
            weighted = times(residual, line[i])
            for m in range(TILE):
                if m <= j or not len(on_diagonal):
                    partner = less(other[m, at], other_centre[m])
                    if len(collect):
                        tile[j * TILE + m] += weighted * partner
                    else:
                        inner += tile[j * TILE + m] * partner
            total += inner * residual
        if not len(collect):
            line[i] = total
    for j in range(TILE if len(collect) else 0):
        for m in range(TILE):
            if side + m <= top + j <= last:
                triangle[(top + j) * (top + j + 1) // 2 + side + m] += tile[j * TILE + m]


@inner_vector_kernel
def visit_products(
    points: np.ndarray, begin: int, centre: np.ndarray, line: np.ndarray, triangle: np.ndarray, collect: tuple[int, ...]
) -> None:
    """Add the products times `triangle` to `line` or, unless `collect` is empty, times `line` to `triangle`."""
    for top in range(0, len(centre), TILE):
        is_whole = len(centre) - top > len(_HALF)
        for side in range(0, top, TILE):
            if is_whole:
                _visit_tile(points, begin, centre, line, triangle, (top, side), _WHOLE, _BELOW, collect)
            else:
                _visit_tile(points, begin, centre, line, triangle, (top, side), _HALF, _BELOW, collect)
        if is_whole:
            _visit_tile(points, begin, centre, line, triangle, (top, top), _WHOLE, _ON_DIAGONAL, collect)
        else:
            _visit_tile(points, begin, centre, line, triangle, (top, top), _HALF, _ON_DIAGONAL, collect)
