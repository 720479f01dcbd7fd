"""Lay out the statistics of all units for the compiled pass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl_em.algebra.arrays import packed
from ppl_em.compiled import kernel
from ppl_em.likelihood.factor import Factor, Place
from ppl_em.likelihood.lines import empty_lines, runs_by_unit, stacked_lines
from ppl_em.likelihood.points import pack_points

# A statistic that more than this share of units has is quicker as a dense, vectorised line.
_DENSE_FROM = 0.1


class Design(NamedTuple):
    """The statistics, by how they are stored. A `column` is a place in each state's natural parameters.

    `shared` statistics have one value in all units, `dense` ones are (lines, units), and `sparse` ones lie in
    runs by unit. Normal points are `dense` or `sparse` too, with a row of `normals` for each block of lines
    or each point: its dimension, its first column, its first anchor, where its data begin, and whether it is a
    regression's. Between the two are `pieces`: neighbouring units of one block and one group, which are read as lines.
    They lie in runs by block, and their rows go on with their first unit, the unit after their last, and their offset.
    """

    shared_columns: np.ndarray
    shared: np.ndarray
    dense_columns: np.ndarray
    dense: np.ndarray
    sparse_runs: np.ndarray
    sparse_columns: np.ndarray
    sparse: np.ndarray
    dense_normals: np.ndarray
    dense_points: np.ndarray
    piece_runs: np.ndarray
    pieces: np.ndarray
    piece_points: np.ndarray
    sparse_normal_runs: np.ndarray
    sparse_normals: np.ndarray
    sparse_points: np.ndarray


def pack(factors: Sequence[Factor], places: Sequence[Place], units: int) -> Design:
    shared: dict[int, float] = {}
    dense_columns, dense = list[int](), list[np.ndarray]()
    sparse = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    for factor, place in zip(factors, places, strict=True):
        for statistic, amount in factor.family.statistics(factor.values) if len(factor.unit) else ():
            if factor.is_column(units) and isinstance(statistic, int):
                column = place.column + int(factor.group[0]) * place.width + statistic
                if isinstance(amount, float):
                    shared[column] = amount
                else:
                    dense_columns.append(column)
                    dense.append(amount[None])
                continue
            columns = packed(factor.group * np.int32(place.width), np.int32)
            columns += statistic
            amounts = packed(np.atleast_1d(amount), float)
            common, lines, rare = _by_column(packed(factor.unit, np.int32), columns, amounts, units)
            dense_columns.extend(place.column + common)
            dense += [lines] if len(lines) else []
            amounts = np.broadcast_to(amounts, columns.shape)
            sparse.append((factor.unit[rare], place.column + columns[rare].astype(int), amounts[rare]))
    unit, columns, amounts = (np.concatenate(part) for part in zip(*sparse, strict=True))
    order, runs = runs_by_unit(unit, units)
    return Design(
        np.array(list(shared), np.int64),
        np.array(list(shared.values()), float),
        np.array(dense_columns, np.int64),
        stacked_lines(dense, units),
        runs,
        columns[order],
        amounts[order],
        *pack_points(factors, places, units),
    )


@kernel
def _by_column(
    unit: np.ndarray, columns: np.ndarray, amounts: np.ndarray, units: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns that many units have, a line for each of them, and the rows that belong to the others."""
    counts, step = np.zeros(columns.max() + 1, np.int64), int(len(amounts) > 1)
    for row in range(len(unit)):
        counts[columns[row]] += amounts[row * step] != 0
    line, common, found = np.full(len(counts), -1), np.empty(len(counts), np.int64), 0
    for column in range(len(counts)):
        if counts[column] > _DENSE_FROM * units:
            line[column], common[found], counts[column] = found, column, 0
            found += 1
    lines, rare, kept = empty_lines(found, units), np.empty(counts.sum(), np.int64), 0
    lines[:] = 0.0
    for row in range(len(unit)):
        if line[columns[row]] >= 0:
            lines[line[columns[row]], unit[row]] += amounts[row * step]
        elif amounts[row * step] != 0:
            rare[kept] = row
            kept += 1
    return common[:found], lines, rare
