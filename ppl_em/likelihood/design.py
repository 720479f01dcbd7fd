"""Lay out the statistics of all units for the compiled pass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl_em.algebra.arrays import distinct_rows, mixed, packed
from ppl_em.compiled import kernel
from ppl_em.likelihood.factor import Factor
from ppl_em.likelihood.families.gaussian import Gaussian
from ppl_em.likelihood.lines import empty_lines
from ppl_em.likelihood.tiles import TILE

# A statistic that more than this share of units has is quicker as a dense, vectorised line.
_DENSE_FROM = 0.1
_PROBED_UNITS, _COPIED = 20_000, 4096


class Design(NamedTuple):
    """The statistics, by how they are stored. A `column` is a place in each state's natural parameters.

    `shared` statistics have one value in all units, `dense` ones are (lines, units), and `sparse` ones lie in
    runs by unit. Normal points are `dense` or `sparse` too, with a row of `normals` for each block of lines
    or each point: its dimension, its first column, its first anchor, where its data begin, and whether it is a
    regression's.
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
    sparse_normal_runs: np.ndarray
    sparse_normals: np.ndarray
    sparse_points: np.ndarray


class Place(NamedTuple):
    """Where a factor's natural parameters and anchors begin, and how many natural parameters a group has."""

    column: int
    anchor: int
    width: int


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
    order, runs = _runs(unit, units)
    return Design(
        np.array(list(shared), np.int64),
        np.array(list(shared.values()), float),
        np.array(dense_columns, np.int64),
        _stacked(dense, units),
        runs,
        columns[order],
        amounts[order],
        *_pack_normals(factors, places, units),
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


def _pack_normals(factors: Sequence[Factor], places: Sequence[Place], units: int) -> tuple[np.ndarray, ...]:
    dense, lines, line = [], list[np.ndarray](), 0
    sparse, stored = [(np.zeros(0, int), np.zeros((0, 5), int), np.zeros(0))], 0
    for factor, place in zip(factors, places, strict=True):
        if not isinstance(factor.family, Gaussian) or not len(factor.unit):
            continue
        points, is_regression = factor.family.points(factor.values), factor.covariates is not None
        points = points if factor.covariates is None else np.hstack([factor.covariates, points])
        rows, dimension = points.shape
        by_group = _by_group(factor, points, units)
        for group, block in enumerate(by_group):
            column, anchor = place.column + group * place.width, place.anchor + group * dimension
            dense.append((dimension, column, anchor, line, is_regression))
            lines.append(block.T)
            line += dimension
        if not len(by_group):
            columns, anchors = place.column + factor.group * place.width, place.anchor + factor.group * dimension
            fields = (dimension, columns, anchors, stored + dimension * np.arange(rows), is_regression)
            table = np.stack(np.broadcast_arrays(*fields), axis=1)
            sparse.append((factor.unit, table, points.ravel()))
            stored += points.size
    unit, table, flat = (np.concatenate(part) for part in zip(*sparse, strict=True))
    order, runs = _runs(unit, units)
    # A multivariate Normal is read in whole half tiles.
    spare = TILE // 2 - 1 if line > len(lines) else 0
    return np.array(dense, np.int64).reshape(-1, 5), _stacked(lines, units, spare), runs, table[order], flat


def _by_group(factor: Factor, points: np.ndarray, units: int) -> np.ndarray:
    """The points as (groups, units, d) if each unit has one in every group; otherwise nothing."""
    if factor.groups == 1 and factor.is_column(units):
        return points[None]
    if len(points) == factor.groups * units:
        cell = factor.group.astype(np.int64) * units + factor.unit
        if np.bincount(cell).max() == 1:
            arranged = np.empty_like(points)
            arranged[cell] = points
            return arranged.reshape(factor.groups, units, -1)
    return points[:0]


def _stacked(blocks: list[np.ndarray], units: int, spare: int = 0) -> np.ndarray:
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


def _runs(unit: np.ndarray, units: int) -> tuple[np.ndarray, np.ndarray]:
    """The order that sorts entries by unit, and where each unit's run begins. Both are empty with no entries."""
    if not len(unit):
        return np.zeros(0, np.int64), np.zeros(0, np.int32)
    order = np.argsort(unit, kind="stable")
    return order, np.repeat(np.arange(len(unit) + 1, dtype=np.int32), np.diff(unit[order], prepend=-1, append=units))


def distinct_units(factors: Sequence[Factor], units: int) -> tuple[np.ndarray, np.ndarray] | None:
    """One unit of each kind and each unit's kind, or None if too few units repeat for that to pay."""
    for factor in factors if units > _PROBED_UNITS else ():
        if factor.is_column(units) and len(distinct_rows(factor.values[:_PROBED_UNITS])[0]) > 0.995 * _PROBED_UNITS:
            return None
    codes = np.zeros((units, 2), np.int64)
    for index, factor in enumerate(factors):
        data = factor.values if factor.covariates is None else np.column_stack([factor.covariates, factor.values])
        bits = packed(data, float if data.dtype.kind == "f" else np.int64).reshape(len(factor.unit), -1).view(np.int64)
        _add_row_hashes(
            codes, index, factor.groups, packed(factor.unit, np.int32), packed(factor.group, np.int32), bits
        )
    first, kind = distinct_rows(codes)
    return (first, kind) if len(first) < units else None


@kernel
def _add_row_hashes(
    codes: np.ndarray, salt: int, groups: int, unit: np.ndarray, group: np.ndarray, bits: np.ndarray
) -> None:
    """Sums do not depend on the order of a unit's rows, and 128 bits rule out a chance match."""
    seeds = np.empty((groups, 2), np.int64)
    for own in range(len(seeds)):
        for half in range(2):
            seeds[own, half] = mixed(mixed(np.int64(half + 1), salt << 2), own)
    for row in range(len(unit)):
        low, high = seeds[np.uint32(group[row]), 0], seeds[np.uint32(group[row]), 1]
        for column in range(bits.shape[1]):
            low, high = mixed(low, bits[row, column]), mixed(high, bits[row, column])
        codes[np.uint32(unit[row]), 0] += low
        codes[np.uint32(unit[row]), 1] += high
