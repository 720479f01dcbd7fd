"""Factorisations of batches of symbolic matrices."""

from collections.abc import Callable
from functools import wraps

import numpy as np

from ppl_em.algebra.store import ZERO
from ppl_em.algebra.symbolic import Symbolic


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
    graph = matrix.graph
    factor = Symbolic(graph, np.full(matrix.shape, ZERO, np.int32))
    for j in range(matrix.shape[-1]):
        rest = matrix[..., j:, j] - graph.dot(factor[..., j:, :j], factor[..., j : j + 1, :j])
        pivot = rest[..., :1] ** 0.5
        factor.nodes[..., j:, j] = graph.concatenate([pivot, rest[..., 1:] / pivot]).nodes
    return factor


def solve_lower(factor: Symbolic, right: Symbolic) -> Symbolic:
    """Solve `factor @ x = right` for a lower triangular factor and a matrix `right`."""
    graph = factor.graph
    shape = np.broadcast_shapes(factor.shape[:-2], right.shape[:-2]) + right.shape[-2:]
    solution = Symbolic(graph, np.full(shape, ZERO, np.int32))
    for i in range(factor.shape[-1]):
        known = graph.dot(factor[..., i : i + 1, :i], solution[..., :i, :].mT)
        solution.nodes[..., i, :] = ((right[..., i, :] - known) / factor[..., i, i : i + 1]).nodes
    return solution


@_once
def inverse_from_cholesky(factor: Symbolic) -> Symbolic:
    inverse = solve_lower(factor, factor.graph.lift(np.eye(factor.shape[-1])))
    return inverse.mT @ inverse


def diagonal(matrix: Symbolic) -> Symbolic:
    return matrix.rearranged(np.diagonal, 0, -2, -1)


def outer(a: Symbolic, b: Symbolic) -> Symbolic:
    return a[..., :, None] * b[..., None, :]
