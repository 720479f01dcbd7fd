"""Lay out the points of the Normal families as `Design` describes: in whole lines, in pieces, or one by one."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ppl_em.likelihood.factor import Factor, Place
from ppl_em.likelihood.families.gaussian import Gaussian
from ppl_em.likelihood.lines import BLOCK, runs_by_unit, stacked_lines
from ppl_em.likelihood.tiles import TILE

SHORTEST_PIECE = 16
# A multivariate Normal is read in whole half tiles.
_SPARE = TILE // 2 - 1


def pack_points(factors: Sequence[Factor], places: Sequence[Place], units: int) -> tuple[np.ndarray, ...]:
    dense, lines, line = [], list[np.ndarray](), 0
    pieces, piece_lines, in_pieces = [np.zeros((0, 8), int)], list[np.ndarray](), 0
    sparse, stored = [(np.zeros(0, int), np.zeros((0, 5), int), np.zeros(0))], 0
    for factor, place in zip(factors, places, strict=True):
        if not isinstance(factor.family, Gaussian) or not len(factor.unit):
            continue
        points = factor.family.points(factor.values)
        points = points if factor.covariates is None else np.hstack([factor.covariates, points])
        dimension, by_group = points.shape[1], _by_group(factor, points, units)
        table = partial(_normals, place, dimension, factor.covariates is not None)
        for group, block in enumerate(by_group):
            dense.append(table(np.array([group]), line))
            lines.append(block.T)
            line += dimension
        if len(by_group):
            continue
        rows, lengths, others = _in_pieces(factor, units)
        at = np.cumsum(lengths) - lengths
        first = factor.unit[rows[at]]
        pieces.append(np.column_stack([table(factor.group[rows[at]], 0), first, first + lengths, in_pieces + at]))
        piece_lines.append(points[rows].T)
        in_pieces += len(rows)
        own = table(factor.group[others], stored + dimension * np.arange(len(others)))
        sparse.append((factor.unit[others], own, points[others].ravel()))
        stored += dimension * len(others)
    unit, normals, flat = (np.concatenate(part) for part in zip(*sparse, strict=True))
    order, runs = runs_by_unit(unit, units)
    joined = np.concatenate(pieces)
    piece_order, piece_runs = runs_by_unit(joined[:, 5] // BLOCK, -(-units // BLOCK))
    return (
        np.concatenate([np.zeros((0, 5), int), *dense]),
        stacked_lines(lines, units, _SPARE if line > len(lines) else 0),
        *(piece_runs, joined[piece_order], _side_by_side(piece_lines)),
        *(runs, normals[order], flat),
    )


def _normals(place: Place, dimension: int, is_regression: bool, group: np.ndarray, data: Any) -> np.ndarray:
    column, anchor = place.column + group * np.int64(place.width), place.anchor + group * np.int64(dimension)
    return np.stack(np.broadcast_arrays(dimension, column, anchor, data, is_regression), axis=1)


def _in_pieces(factor: Factor, units: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of the pieces, in order; the length of each piece; and the other rows."""
    cell = factor.group * np.int64(units + 1) + factor.unit
    order = np.argsort(cell, kind="stable")
    begins = (np.diff(cell[order], prepend=-2) != 1) | (factor.unit[order] % BLOCK == 0)
    lengths = np.diff(np.flatnonzero(begins), append=len(order))
    is_long = np.repeat(lengths >= SHORTEST_PIECE, lengths)
    return order[is_long], lengths[lengths >= SHORTEST_PIECE], np.sort(order[~is_long])


def _side_by_side(blocks: list[np.ndarray]) -> np.ndarray:
    """Blocks of lines, one after another along the lines, with zeros under the lower ones."""
    joined, at = np.zeros((max(map(len, blocks), default=0) + _SPARE, sum(block.shape[1] for block in blocks))), 0
    for block in blocks:
        joined[: len(block), at : at + block.shape[1]] = block
        at += block.shape[1]
    return joined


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
