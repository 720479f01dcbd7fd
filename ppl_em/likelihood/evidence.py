"""The two halves of a pass over one block of units: log evidence out, weighted statistics back.

Blocks are (states, units), so that every inner loop runs over units and vectorises. `natural`, `anchors` and
`expected` have a row for each state.
"""

import numpy as np

from ppl_em.compiled import inner_kernel, inner_vector_kernel, kernel
from ppl_em.likelihood.design import Design
from ppl_em.likelihood.lines import BLOCK, empty_lines
from ppl_em.likelihood.normals import normal_evidence, normal_statistics, visit_point
from ppl_em.likelihood.residuals import visit_row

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
        for normal in design.dense_normals:
            normal_evidence(normal, design.dense_points, begin, eta, anchors[state], out)
    if len(design.pieces):
        _visit_pieces(design, natural, anchors, begin, size, block, np.bool_(False))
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
        for normal in design.dense_normals:
            normal_statistics(normal, design.dense_points, begin, out, anchors[state], weights, total)
    if len(design.pieces):
        _visit_pieces(design, expected, anchors, begin, size, block, np.bool_(True))
    _visit_dense(design, expected, begin, size, block, np.bool_(True))
    _visit_sparse(design, expected, anchors, begin, size, block, np.bool_(True))


@inner_vector_kernel
def _visit_pieces(
    design: Design, table: np.ndarray, anchors: np.ndarray, begin: int, size: int, block: np.ndarray, collect: bool
) -> None:
    """As `_visit_dense`, for the parts of the pieces that lie among these units."""
    runs, end = design.piece_runs, begin + size
    for index in range(runs[begin // BLOCK], runs[(end - 1) // BLOCK + 1]):
        piece = design.pieces[index]
        first, last = max(piece[5], begin), min(piece[6], end)
        at = piece[7] + first - piece[5]
        for state in range(len(block) if first < last else 0):
            own, row = block[state, first - begin : last - begin], table[state]
            if collect:
                total = 0.0
                for i in range(len(own)):
                    total += own[i]
                normal_statistics(piece, design.piece_points, at, row, anchors[state], own, total)
            else:
                height = row[piece[1]]
                for i in range(len(own)):
                    own[i] += height
                normal_evidence(piece, design.piece_points, at, row, anchors[state], own)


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
                    block[state, i] = visit_point(row, mean, point, np.int64(1), block[state, i], collect)
                elif normals[entry, 4]:
                    block[state, i] = visit_row(row, mean, point, dimension - 1, block[state, i], collect)
                else:
                    block[state, i] = visit_point(row, mean, point, dimension, block[state, i], collect)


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
