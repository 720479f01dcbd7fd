"""A Normal family's share of a pass, in one state. `normal` is a row of one of the design's tables of points."""

import numpy as np

from ppl_em.algebra.series import less
from ppl_em.compiled import inline_kernel, inner_vector_kernel
from ppl_em.likelihood.residuals import visit_lines
from ppl_em.likelihood.tiles import visit_products


@inner_vector_kernel
def normal_evidence(
    normal: np.ndarray, points: np.ndarray, begin: int, eta: np.ndarray, anchors: np.ndarray, out: np.ndarray
) -> None:
    """Add all but the height at the anchor, for the points from `begin` on."""
    dimension, column, anchor, line = normal[0], normal[1], normal[2], normal[3]
    if normal[4]:
        visit_lines(points[line:], begin, anchors[anchor : anchor + dimension - 1], out, eta[column:], np.bool_(False))
    elif dimension == 1:
        own, centre, bend = points[line, begin:], anchors[anchor], eta[column + 2]
        for i in range(len(out)):
            out[i] += bend * less(own[i], centre) ** 2
    else:
        visit_products(
            points[line:], begin, anchors[anchor : anchor + dimension], out, eta[column + 1 + dimension :], ()
        )


@inner_vector_kernel
def normal_statistics(
    normal: np.ndarray,
    points: np.ndarray,
    begin: int,
    out: np.ndarray,
    anchors: np.ndarray,
    weights: np.ndarray,
    total: float,
) -> None:
    """`total` is the sum of the weights."""
    dimension, column, lines, mean = normal[0], normal[1], points[normal[3] :], anchors[normal[2] :]
    if normal[4]:
        visit_lines(lines, begin, mean[: dimension - 1], weights, out[column:], np.bool_(True))
        return
    out[column] += total
    if dimension == 1:
        own, centre, first, second = lines[0, begin:], mean[0], 0.0, 0.0
        for i in range(len(weights)):
            residual = less(own[i], centre)
            first += weights[i] * residual
            second += weights[i] * residual * residual
        out[column + 1] += first
        out[column + 2] += second
        return
    for j in range(dimension):
        own, centre, first = lines[j, begin:], mean[j], 0.0
        for i in range(len(weights)):
            first += weights[i] * less(own[i], centre)
        out[column + 1 + j] += first
    visit_products(lines, begin, mean[:dimension], weights, out[column + 1 + dimension :], (0,))


@inline_kernel
def visit_point(
    row: np.ndarray, mean: np.ndarray, point: np.ndarray, dimension: int, own: float, collect: bool
) -> float:
    """`own` is the unit's weight if collecting, and otherwise its evidence so far. It is returned up to date."""
    square, evidence = 1 + dimension, own + row[0]
    for j in range(dimension):
        residual = point[j] - mean[j]
        for m in range(j + 1):
            product = residual * (point[m] - mean[m])
            if collect:
                row[square + m] += own * product
            else:
                evidence += row[square + m] * product
        square += j + 1
        if collect:
            row[1 + j] += own * residual
    if collect:
        row[0] += own
    return own if collect else evidence
