"""Goodness of fit for tables of counts."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, gammaln, xlogy

from ppl_em.algebra.arrays import distinct_rows
from ppl_em.algebra.program import Program
from ppl_em.likelihood.alike import distinct_units
from ppl_em.likelihood.families.counts import Outcomes
from ppl_em.likelihood.latents.choice import Choice
from ppl_em.likelihood.latents.part import Coefficients, Part
from ppl_em.likelihood.latents.split import Split
from ppl_em.likelihood.problem import Problem

# The chi-squared law is used only with at least this many cases for each cell, on average.
_CASES_PER_CELL = 5


@dataclass(frozen=True)
class GoodnessOfFit:
    """Pearson's X² and the likelihood ratio G² against the saturated table.

    Attributes
    ----------
    observed, expected
        The counts of each cell. For a table of response patterns, only the patterns in the data.
    p_value
        The larger of the two statistics' p-values; NaN with no degrees of freedom, or too few cases a cell.
    """

    pearson: float
    deviance: float
    degrees_of_freedom: int
    p_value: float
    observed: np.ndarray
    expected: np.ndarray


def goodness_of_fit(problem: Problem, values: np.ndarray, rank: Callable[[], int]) -> GoodnessOfFit | None:
    """None unless all the data are counts over a finite set of cells."""
    tables = [_table(part, at, values) for part, at in zip(problem.parts, problem.coefficients(values), strict=True)]
    if any(table is None for table in tables):
        return None
    observed, expected, free_cells = (np.concatenate(column) for column in zip(*tables, strict=True))
    if free_cells.sum() > 1e15:
        return None
    seen = observed > 0
    # Each cell with no cases adds its expected count, and those are what the others leave over.
    pearson = float((observed[seen] ** 2 / expected[seen]).sum() - observed.sum())
    deviance = float(2 * xlogy(observed[seen], observed[seen] / expected[seen]).sum())
    freedom = round(free_cells.sum()) - rank()
    testable = freedom > 0 and observed.sum() >= _CASES_PER_CELL * (free_cells + 1).sum()
    p_value = float(chdtrc(freedom, max(min(pearson, deviance), 0))) if testable else np.nan
    return GoodnessOfFit(max(pearson, 0.0), max(deviance, 0.0), freedom, p_value, observed, expected)


def _table(part: Part, at: Coefficients, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Observed and expected counts, and one less than the number of cells in each table."""
    if isinstance(part, Split):
        counts = part.counts * part.repeats[..., None]
        expected = counts.sum(axis=-1, keepdims=True) * Program(part.chances)(values)
        if not np.isin(part.repeats, (0, 1)).all():
            return None
        cells = (part.chances.numbers != 0).sum(axis=-1)
        return counts.ravel(), expected.ravel(), (cells - 1.0)[counts.sum(axis=-1) > 0].ravel()
    return _pattern_table(part, at) if isinstance(part, Choice) else None


def _pattern_table(part: Choice, at: Coefficients) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Units that were asked the same questions form a table, whose cells are the patterns of answers."""
    log_cells, designs = np.zeros(part.units), []
    for factor, place in zip(part.factors, part.places, strict=True):
        trials = np.ones(len(factor.unit))
        if factor.observed:
            repeated = len(distinct_rows(np.column_stack([factor.unit, factor.group]))[0]) < len(factor.unit)
            if not isinstance(factor.family, Outcomes) or repeated or len(factor.states) < part.states:
                return None
            if np.ptp(np.bincount(factor.unit, minlength=part.units)):
                # A table for each pattern of missing answers would test that they are missing completely at random.
                return None
            trials = factor.values.sum(axis=1) if factor.family.has_trials else trials
            ways = gammaln(trials + place.width) - gammaln(trials + 1) - gammaln(place.width)
            log_cells += np.bincount(factor.unit, ways, part.units)
        elif factor.arguments[0].constant.all() and np.isinf(factor.arguments[0].numbers).any():
            return None
        designs.append(replace(factor, values=trials))
    first, table = distinct_units(designs, part.units) or (np.arange(part.units),) * 2
    observed = part.weights if len(part.weights) else np.ones(part.units)
    totals = np.bincount(table, observed)
    expected = totals[table] * np.exp(part.posterior(at)[0] + part.constants())
    return observed, expected, np.expm1(log_cells[first][totals > 0].clip(max=100))
