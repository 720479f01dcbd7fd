"""Factorisations of batches of symbolic matrices."""

from collections.abc import Callable
from functools import wraps

import numpy as np

from ppl_em.algebra.arrays import compact, flat_rows
from ppl_em.algebra.scalar import POWER
from ppl_em.algebra.store import MINUS_ONE, ONE, ZERO, Store, function_node, has_room, sum_node
from ppl_em.algebra.symbolic import Symbolic
from ppl_em.compiled import kernel


def _once(work: Callable[[Symbolic], Symbolic]) -> Callable[[Symbolic], Symbolic]:
    """Densities, transforms and the M step all factorise the same matrices, at a cost of the dimension cubed."""

    @wraps(work)
    def remembered(matrix: Symbolic) -> Symbolic:
        key = (work.__name__, matrix.shape[-1], matrix.nodes.tobytes())
        if key not in matrix.graph.calls:
            matrix.graph.calls[key] = work(matrix).nodes
        return Symbolic(matrix.graph, matrix.graph.calls[key].reshape(matrix.shape))

    return remembered


@_once
def cholesky(matrix: Symbolic) -> Symbolic:
    """The lower factor. It evaluates to NaN where the matrix is not positive definite."""
    return _by_substitution(matrix, matrix, factorise=True)


def solve_lower(factor: Symbolic, right: Symbolic) -> Symbolic:
    """Solve `factor @ x = right` for a lower triangular factor and a matrix `right`."""
    return _by_substitution(factor, right.mT, factorise=False).mT


def _by_substitution(factor: Symbolic, rows: Symbolic, factorise: bool) -> Symbolic:
    graph, dimension = factor.graph, factor.shape[-1]
    small = [compact(array.nodes, 2) for array in (factor, rows)]
    batch = np.broadcast_shapes(*(array.shape[:-2] for array in small))
    factors, solved = (np.array(flat_rows(array, batch, 2), np.int32, order="C") for array in small)
    half, done, most = int(graph.lift(0.5).nodes), 0, 4 * dimension * (rows.shape[-2] + 4)
    while done < len(solved) * dimension:
        store = graph.room(most, most)
        done = _substitute(store, solved if factorise else factors, solved, half if factorise else ONE, done, most)
    shape = np.broadcast_shapes(factor.shape[:-2], rows.shape[:-2]) + rows.shape[-2:]
    return Symbolic(graph, np.broadcast_to(solved.reshape(batch + rows.shape[-2:]), shape))


@kernel
def _substitute(store: Store, factors: np.ndarray, solved: np.ndarray, root: int, done: int, most: int) -> int:
    """Turn each row `b` into the `x` of `factor @ x = b`, a column at a time for as long as there is room.

    A Cholesky factor solves that for its own matrix's rows, with a `root` of a half taken on the diagonal.
    """
    dimension = factors.shape[1]
    right, pair = np.empty(dimension, np.int32), np.empty((2, 1), np.int32)
    kept = np.empty((dimension + 1, 2), np.int64)
    while done < len(solved) * dimension and has_room(store, most, most):
        factor, rows, j = factors[done // dimension], solved[done // dimension], done % dimension
        first = 0 if root == ONE else j
        rows[:first, j], right[j] = ZERO, ONE
        for k in range(j):
            pair[0, 0], pair[1, 0] = factor[j, k], MINUS_ONE
            right[k] = sum_node(store, pair[0], pair[1], kept)
        for i in range(first, len(rows)):
            rows[i, j] = sum_node(store, rows[i, : j + 1], right[: j + 1], kept)
        if root != ONE:
            rows[j, j], first = function_node(store, np.int64(POWER), np.int64(rows[j, j]), root), j + 1
        pair[1, 0] = function_node(store, np.int64(POWER), np.int64(factor[j, j]), np.int64(MINUS_ONE))
        for i in range(first, len(rows)):
            rows[i, j] = sum_node(store, rows[i, j : j + 1], pair[1], kept)
        done += 1
    return done


@_once
def inverse_from_cholesky(factor: Symbolic) -> Symbolic:
    inverse = solve_lower(factor, factor.graph.lift(np.eye(factor.shape[-1])))
    return gram(inverse.mT)


def gram(rows: Symbolic) -> Symbolic:
    """`rows @ rows.mT`, of which half is built."""
    below, beside = np.tril_indices(rows.shape[-2])
    return rows.graph.dot(rows[..., below, :], rows[..., beside, :])[..., symmetric_index(rows.shape[-2])]


def diagonal(matrix: Symbolic) -> Symbolic:
    return matrix.rearranged(np.diagonal, 0, -2, -1)


def outer(a: Symbolic, b: Symbolic) -> Symbolic:
    return a[..., :, None] * b[..., None, :]


def symmetric_index(dimension: int) -> np.ndarray:
    """For each element of a symmetric matrix, its place in the packed lower triangle."""
    index = np.zeros((dimension, dimension), int)
    index[np.tril_indices(dimension)] = np.arange(dimension * (dimension + 1) // 2)
    return np.maximum(index, index.T)
