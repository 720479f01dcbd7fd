"""The two halves of a pass over one block of units: log evidence out, weighted statistics back.

Blocks are (states, units), so that every inner loop runs over units and vectorises. `natural`, `anchors` and
`expected` have a row for each state.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ppl_em.compiled import kernel, vector_kernel
from ppl_em.likelihood.design import Design

BLOCK = 512
# Stands for a log density of minus infinity, so that a statistic of zero cancels it.
IMPOSSIBLE = -1e200
_LOG_2 = float(np.log(2.0))
_EXP_SERIES = tuple(1 / np.cumprod(np.arange(1.0, 13.0))[::-1])


@intrinsic
def _as_float(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.float64))

    return types.float64(types.int64), generate


@vector_kernel
def exponentiate(block: np.ndarray, size: int, top: np.ndarray) -> None:
    """Replace log evidence by its ratio to each unit's largest, which goes to `top`.

    The library's `exp` takes one value at a time; this range reduction and series vectorise.
    """
    for i in range(size):
        top[i] = block[0, i]
    for state in range(1, len(block)):
        for i in range(size):
            top[i] = block[state, i] if block[state, i] > top[i] else top[i]
    for state in range(len(block)):
        for i in range(size):
            x = block[state, i] - top[i]
            bounded = x if x > -700.0 else -700.0
            twos = np.floor(bounded * (1 / _LOG_2) + 0.5)
            rest = bounded - twos * _LOG_2
            series = 0.0
            for coefficient in _EXP_SERIES:
                series = (series + coefficient) * rest
            ratio = (series + 1.0) * _as_float((np.int64(np.int32(twos)) + 1023) << 52)
            block[state, i] = ratio if x > -700.0 else 0.0


@vector_kernel
def _add_lines(out: np.ndarray, lines: np.ndarray, begin: int, weights: np.ndarray) -> None:
    """`out += weights @ lines[:len(weights), begin:]`, four lines to a loop."""
    end, whole = begin + len(out), len(weights) - len(weights) % 4
    for j in range(0, whole, 4):
        a, b, c, d = lines[j, begin:end], lines[j + 1, begin:end], lines[j + 2, begin:end], lines[j + 3, begin:end]
        wa, wb, wc, wd = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
        for i in range(len(out)):
            out[i] += wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
    for j in range(whole, len(weights)):
        a, wa = lines[j, begin:end], weights[j]
        for i in range(len(out)):
            out[i] += wa * a[i]


@vector_kernel
def _add_dots(out: np.ndarray, lines: np.ndarray, begin: int, weights: np.ndarray) -> None:
    """`out += lines[:len(out), begin:] @ weights`, four lines to a loop."""
    end, whole = begin + len(weights), len(out) - len(out) % 4
    for j in range(0, whole, 4):
        a, b, c, d = lines[j, begin:end], lines[j + 1, begin:end], lines[j + 2, begin:end], lines[j + 3, begin:end]
        sa = sb = sc = sd = 0.0
        for i in range(len(weights)):
            sa += weights[i] * a[i]
            sb += weights[i] * b[i]
            sc += weights[i] * c[i]
            sd += weights[i] * d[i]
        out[j] += sa
        out[j + 1] += sb
        out[j + 2] += sc
        out[j + 3] += sd
    for j in range(whole, len(out)):
        a, sa = lines[j, begin:end], 0.0
        for i in range(len(weights)):
            sa += weights[i] * a[i]
        out[j] += sa


@kernel
def _residuals(out: np.ndarray, points: np.ndarray, begin: int, size: int, anchors: np.ndarray) -> None:
    """Compiled with no reordering: the subtraction must come before any product."""
    for j in range(len(anchors)):
        line, anchor = points[j, begin : begin + size], anchors[j]
        for i in range(size):
            out[j, i] = line[i] - anchor


@kernel
def workspace(design: Design, units: int) -> np.ndarray:
    """Lines for the residuals of the widest dense Normal, and one to spare."""
    widest = 0
    for normal in design.dense_normals:
        widest = max(widest, normal[0])
    return np.empty((widest + 1, max(min(BLOCK, units), len(design.dense))))


@vector_kernel
def fill_evidence(
    design: Design, natural: np.ndarray, anchors: np.ndarray, begin: int, size: int, block: np.ndarray, work: np.ndarray
) -> None:
    """Write the log evidence of `size` units from `begin`. At the anchor, a Normal's linear terms are zero."""
    spare = work[-1]
    for state in range(len(block)):
        eta, out = natural[state], block[state, :size]
        level = 0.0
        for j in range(len(design.shared)):
            level += design.shared[j] * eta[design.shared_columns[j]]
        for normal in design.dense_normals:
            level += eta[normal[1]]
        for i in range(size):
            out[i] = level
        for j in range(len(design.dense)):
            spare[j] = eta[design.dense_columns[j]]
        _add_lines(out, design.dense, begin, spare[: len(design.dense)])
        for dimension, column, anchor, line in design.dense_normals:
            _residuals(work, design.dense_points[line:], begin, size, anchors[state, anchor : anchor + dimension])
            column += 1 + dimension
            for i in range(size):
                out[i] += eta[column] * work[0, i] * work[0, i]
            for j in range(1, dimension):
                column += j
                for i in range(size):
                    spare[i] = 0.0
                _add_lines(spare[:size], work, np.int64(0), eta[column : column + j + 1])
                for i in range(size):
                    out[i] += spare[i] * work[j, i]
    _visit_sparse(design, natural, anchors, begin, size, block, np.bool_(False))


@vector_kernel
def add_expected(
    design: Design,
    expected: np.ndarray,
    anchors: np.ndarray,
    begin: int,
    size: int,
    block: np.ndarray,
    work: np.ndarray,
) -> None:
    """Add the statistics of `size` units from `begin`, weighted by `block`."""
    spare = work[-1]
    for state in range(len(block)):
        out, weights = expected[state], block[state, :size]
        total = 0.0
        for i in range(size):
            total += weights[i]
        for j in range(len(design.shared)):
            out[design.shared_columns[j]] += design.shared[j] * total
        spare[: len(design.dense)] = 0.0
        _add_dots(spare[: len(design.dense)], design.dense, begin, weights)
        for j in range(len(design.dense)):
            out[design.dense_columns[j]] += spare[j]
        for dimension, column, anchor, line in design.dense_normals:
            _residuals(work, design.dense_points[line:], begin, size, anchors[state, anchor : anchor + dimension])
            out[column] += total
            square = column + 1 + dimension
            for j in range(dimension):
                moment = 0.0
                for i in range(size):
                    spare[i] = weights[i] * work[j, i]
                    moment += spare[i]
                out[column + 1 + j] += moment
                square += j
                _add_dots(out[square : square + j + 1], work, np.int64(0), spare[:size])
    _visit_sparse(design, expected, anchors, begin, size, block, np.bool_(True))


@kernel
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
                weight, evidence, square = block[state, i], table[state, column], column + 1 + dimension
                for j in range(dimension):
                    residual = points[at + j] - anchors[state, anchor + j]
                    for m in range(j + 1):
                        product = residual * (points[at + m] - anchors[state, anchor + m])
                        if collect:
                            table[state, square + m] += weight * product
                        else:
                            evidence += table[state, square + m] * product
                    square += j + 1
                    if collect:
                        table[state, column + 1 + j] += weight * residual
                if collect:
                    table[state, column] += weight
                else:
                    block[state, i] += evidence


@kernel
def log_evidence(design: Design, natural: np.ndarray, anchors: np.ndarray, units: np.ndarray) -> np.ndarray:
    """(len(units), states), for units in ascending order."""
    evidence = np.empty((len(units), len(natural)))
    block, work = np.empty((len(natural), BLOCK)), workspace(design, np.int64(BLOCK))
    done = 0
    while done < len(units):
        begin = units[done]
        end = np.searchsorted(units, begin + BLOCK)
        fill_evidence(design, natural, anchors, begin, units[end - 1] - begin + 1, block, work)
        for row in range(done, end):
            for state in range(len(natural)):
                evidence[row, state] = block[state, units[row] - begin]
        done = end
    return evidence


@kernel
def weighted_statistics(design: Design, expected: np.ndarray, anchors: np.ndarray, weights: np.ndarray) -> None:
    """Add the statistics under any (units, states) weights."""
    block, work = np.empty((len(expected), BLOCK)), workspace(design, np.int64(BLOCK))
    for begin in range(0, len(weights), BLOCK):
        size = min(BLOCK, len(weights) - begin)
        for i in range(size):
            for state in range(len(expected)):
                block[state, i] = weights[begin + i, state]
        add_expected(design, expected, anchors, begin, size, block, work)
