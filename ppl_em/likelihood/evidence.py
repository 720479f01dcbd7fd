"""The two halves of a pass over one block of units: log evidence out, weighted statistics back.

Blocks are (states, units), so that every inner loop runs over units and vectorises. `natural`, `anchors` and
`expected` have a row for each state.
"""

import numpy as np

from ppl_em.algebra.series import less
from ppl_em.compiled import inline_kernel, inner_kernel, inner_vector_kernel, kernel
from ppl_em.likelihood.design import Design
from ppl_em.likelihood.lines import BLOCK, empty_lines
from ppl_em.likelihood.residuals import visit_lines, visit_row
from ppl_em.likelihood.tiles import visit_products

# Stands for a log density of minus infinity, so that a statistic of zero cancels it.
IMPOSSIBLE = -1e200
# Units this far apart are quicker scored one by one.
_GAP = 32


@inner_vector_kernel
def fill_evidence(
    design: Design, natural: np.ndarray, anchors: np.ndarray, begin: int, size: int, block: np.ndarray
) -> None:
    """Write the log evidence of `size` units from `begin`. At the anchor, a Normal's linear terms are zero."""
    for state in range(len(block)):
        eta, out = natural[state], block[state, :size]
        level = 0.0
        for j in range(len(design.shared)):
            level += design.shared[j] * eta[design.shared_columns[j]]
        for normal in design.dense_normals:
            level += eta[normal[1]]
        for i in range(size):
            out[i] = level
        for dimension, column, anchor, line, is_regression in design.dense_normals:
            if is_regression:
                slopes = anchors[state, anchor : anchor + dimension - 1]
                visit_lines(design.dense_points[line:], begin, slopes, out, eta[column:], np.bool_(False))
            elif dimension == 1:
                points, centre, bend = design.dense_points[line, begin:], anchors[state, anchor], eta[column + 2]
                for i in range(size):
                    out[i] += bend * less(points[i], centre) ** 2
            else:
                lines, mean = design.dense_points[line:], anchors[state, anchor : anchor + dimension]
                visit_products(lines, begin, mean, out, eta[column + 1 + dimension :], ())
    _visit_dense(design, natural, begin, size, block, np.bool_(False))
    _visit_sparse(design, natural, anchors, begin, size, block, np.bool_(False))


@inner_vector_kernel
def add_expected(
    design: Design, expected: np.ndarray, anchors: np.ndarray, begin: int, size: int, block: np.ndarray
) -> None:
    """Add the statistics of `size` units from `begin`, weighted by `block`."""
    for state in range(len(block)):
        out, weights = expected[state], block[state, :size]
        total = 0.0
        for i in range(size):
            total += weights[i]
        for j in range(len(design.shared)):
            out[design.shared_columns[j]] += design.shared[j] * total
        for dimension, column, anchor, line, is_regression in design.dense_normals:
            if is_regression:
                slopes = anchors[state, anchor : anchor + dimension - 1]
                visit_lines(design.dense_points[line:], begin, slopes, weights, out[column:], np.bool_(True))
                continue
            out[column] += total
            if dimension == 1:
                points, centre, first, second = design.dense_points[line, begin:], anchors[state, anchor], 0.0, 0.0
                for i in range(size):
                    residual = less(points[i], centre)
                    first += weights[i] * residual
                    second += weights[i] * residual * residual
                out[column + 1] += first
                out[column + 2] += second
                continue
            lines, mean = design.dense_points[line:], anchors[state, anchor : anchor + dimension]
            for j in range(dimension):
                points, centre, first = lines[j, begin:], mean[j], 0.0
                for i in range(size):
                    first += weights[i] * less(points[i], centre)
                out[column + 1 + j] += first
            visit_products(lines, begin, mean, weights, out[column + 1 + dimension :], (0,))
    _visit_dense(design, expected, begin, size, block, np.bool_(True))
    _visit_sparse(design, expected, anchors, begin, size, block, np.bool_(True))


@inner_vector_kernel
def _visit_dense(design: Design, table: np.ndarray, begin: int, size: int, block: np.ndarray, collect: bool) -> None:
    """Add each dense statistic times `table` to `block` or, if collecting, times `block` to `table`.

    Four lines share a loop, and stay in the nearest cache while every state uses them.
    """
    lines, columns, end = design.dense, design.dense_columns, begin + size
    whole = len(lines) - len(lines) % 4
    for j in range(0, whole, 4):
        a, b, c, d = lines[j, begin:end], lines[j + 1, begin:end], lines[j + 2, begin:end], lines[j + 3, begin:end]
        for state in range(len(block)):
            own, row = block[state], table[state]
            wa, wb, wc, wd = row[columns[j]], row[columns[j + 1]], row[columns[j + 2]], row[columns[j + 3]]
            if collect:
                for i in range(size):
                    wa, wb, wc, wd = wa + own[i] * a[i], wb + own[i] * b[i], wc + own[i] * c[i], wd + own[i] * d[i]
                row[columns[j]], row[columns[j + 1]], row[columns[j + 2]], row[columns[j + 3]] = wa, wb, wc, wd
            else:
                for i in range(size):
                    own[i] += wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
    for j in range(whole, len(lines)):
        for state in range(len(block)):
            a, own, wa = lines[j, begin:end], block[state], table[state, columns[j]]
            if collect:
                for i in range(size):
                    wa += own[i] * a[i]
                table[state, columns[j]] = wa
            else:
                for i in range(size):
                    own[i] += wa * a[i]


@inner_kernel
def _visit_sparse(
    design: Design, table: np.ndarray, anchors: np.ndarray, begin: int, size: int, block: np.ndarray, collect: bool
) -> None:
    """Add each sparse statistic times `table` to `block` or, if collecting, times `block` to `table`."""
    runs, columns, amounts = design.sparse_runs, design.sparse_columns, design.sparse
    for i in range(size if len(runs) else 0):
        for entry in range(runs[begin + i], runs[begin + i + 1]):
            for state in range(len(block)):
                if collect:
                    table[state, columns[entry]] += amounts[entry] * block[state, i]
                else:
                    block[state, i] += amounts[entry] * table[state, columns[entry]]
    runs, normals, points = design.sparse_normal_runs, design.sparse_normals, design.sparse_points
    for i in range(size if len(runs) else 0):
        for entry in range(runs[begin + i], runs[begin + i + 1]):
            dimension, column, anchor, at = normals[entry, 0], normals[entry, 1], normals[entry, 2], normals[entry, 3]
            for state in range(len(block)):
                row, mean, point = table[state, column:], anchors[state, anchor:], points[at:]
                # Told that there is one dimension, the compiler leaves out the loops.
                if dimension == 1:
                    block[state, i] = _visit_point(row, mean, point, np.int64(1), block[state, i], collect)
                elif normals[entry, 4]:
                    block[state, i] = visit_row(row, mean, point, dimension - 1, block[state, i], collect)
                else:
                    block[state, i] = _visit_point(row, mean, point, dimension, block[state, i], collect)


@inline_kernel
def _visit_point(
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


@kernel
def log_evidence(design: Design, natural: np.ndarray, anchors: np.ndarray, units: np.ndarray) -> np.ndarray:
    """(len(units), states), for units in ascending order."""
    evidence = np.empty((len(units), len(natural)))
    block = empty_lines(len(natural), BLOCK)
    done = 0
    while done < len(units):
        begin, end = units[done], done + 1
        while end < len(units) and units[end] < min(begin + BLOCK, units[end - 1] + _GAP):
            end += 1
        fill_evidence(design, natural, anchors, begin, units[end - 1] - begin + 1, block)
        for row in range(done, end):
            for state in range(len(natural)):
                evidence[row, state] = block[state, units[row] - begin]
        done = end
    return evidence


@kernel
def weighted_statistics(design: Design, expected: np.ndarray, anchors: np.ndarray, weights: np.ndarray) -> None:
    """Add the statistics under any (units, states) weights."""
    block = empty_lines(len(expected), BLOCK)
    for begin in range(0, len(weights), BLOCK):
        size = min(BLOCK, len(weights) - begin)
        for i in range(size):
            for state in range(len(expected)):
                block[state, i] = weights[begin + i, state]
        add_expected(design, expected, anchors, begin, size, block)
