"""Recognise Normal means that are the same few expressions in every row, times numbers that differ."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ppl_em.algebra import forms
from ppl_em.algebra.arrays import distinct_rows
from ppl_em.algebra.program import Program
from ppl_em.algebra.store import ONE
from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.factor import Factor
from ppl_em.likelihood.families.normal import Normal
from ppl_em.likelihood.families.regression import Regression

# Below this many distinct means for each sigma, an expression for each of them costs little.
FEWEST_MEANS = 64
MOST_COVARIATES = 100
# A regression multiplies every pair of covariates, which does not pay if a mean uses a small share of many...
_FEW_COVARIATES, _LEAST_DENSITY = 12, 0.2
# ...or if it cannot be vectorised, and each mean serves more rows than this.
_MOST_REPEATS = 4


class _Linear(NamedTuple):
    """Means (groups, states) as `covariates @ coefficients.T`."""

    covariates: np.ndarray
    coefficients: Symbolic


def as_regression(factor: Factor, units: int) -> Factor:
    """The same density with covariates as data, if that is possible and quicker; otherwise the factor as it is."""
    if not isinstance(factor.family, Normal) or factor.groups < FEWEST_MEANS:
        return factor
    mu, sigma = factor.arguments
    first, group = distinct_rows(sigma.nodes)
    is_vectorised = len(first) == 1 and factor.rows_each(units) == 1
    pays = factor.groups >= FEWEST_MEANS * len(first) and (
        is_vectorised or len(factor.unit) <= _MOST_REPEATS * factor.groups
    )
    # A few rows are enough to show that most other means are not linear.
    if not pays or _linear(mu[:: 1 + factor.groups // 200]) is None or (linear := _linear(mu)) is None:
        return factor
    # Products of covariates far from zero would cancel. The leading rows are those that Dask's partitions share.
    origin = np.append(0.0, np.median(linear.covariates[:FEWEST_MEANS, 1:], axis=0))
    coefficients = linear.coefficients.rearranged(np.broadcast_to, (len(first), *linear.coefficients.shape))
    return replace(
        factor,
        family=Regression(factor.family, origin),
        arguments=(coefficients, sigma[first]),
        group=group[factor.group] if len(first) > 1 else np.broadcast_to(np.int32(0), factor.group.shape),
        covariates=(linear.covariates - origin)[factor.group],
    )


def _linear(mu: Symbolic) -> _Linear | None:
    groups, states = mu.shape
    columns, entries, widest, terms = {np.ones(groups).tobytes(): 0}, [], 0, 0
    for state in range(states):
        form = forms.affine(mu[:, state])
        first, slot = distinct_rows(form.leaf.nodes)
        if len(first) > MOST_COVARIATES:
            return None
        table, own = np.zeros((len(first) + 1, groups)), mu[:, state]
        table[slot, form.row], table[-1] = form.weight, np.where(own.constant, own.numbers, form.offset)
        terms += len(form.row)
        widest = int(np.bincount(form.row[form.position >= 0]).max(initial=widest))
        for leaf, column in zip([*form.leaf.nodes[first], ONE], table, strict=True):
            is_level = (column == column[0]).all()
            place = 0 if is_level else columns.setdefault(column.tobytes(), len(columns))
            entries.append((state, place, leaf, column[0] if is_level else 1.0))
        if len(columns) > MOST_COVARIATES or not np.isfinite(table).all():
            return None
    # A mean of one parameter is updated within that parameter's bounds, which coupled ones cannot be.
    if widest < 2 or len(columns) > max(_FEW_COVARIATES, terms / mu.size / _LEAST_DENSITY):
        return None
    coefficients = _coefficients(mu, len(columns), entries)
    # A NaN covariate hides within a leaf. Left as it is, its row can be named.
    if np.isnan(Program(coefficients).constants).any():
        return None
    return _Linear(np.column_stack(list(map(np.frombuffer, columns))), coefficients)


def _coefficients(mu: Symbolic, count: int, entries: list[tuple[int, int, int, float]]) -> Symbolic:
    """(states, covariates). An entry is a state, a covariate, and a leaf with its weight."""
    state, place, leaf, weight = map(np.array, zip(*entries, strict=True))
    leaves, which = np.unique(leaf, return_inverse=True)
    weights = np.zeros((mu.shape[1], count, len(leaves)))
    np.add.at(weights, (state, place, which), weight)
    return mu.graph.dot(weights, Symbolic(mu.graph, leaves.astype(np.int32)))
