"""Censoring limits for the rows whose own limit the data do not show."""

import numpy as np

from ppl_em.reader.outcomes import censoring_limits, with_limits
from ppl_em.reader.reading import Reading


def with_all_limits(reading: Reading) -> Reading:
    """A table with an event flag shows a row's limit only if the row reached it. New draws need one for every row."""
    changed, rng = {}, np.random.default_rng(0)
    for index, limits in censoring_limits(reading).items():
        values = reading.variables.observations[index].values
        filled = np.array(
            [sign * _filled(sign * values, sign * own, rng) for sign, own in zip((-1, 1), limits, strict=True)]
        )
        if not np.array_equal(filled, limits):
            changed[index] = filled
    return Reading(with_limits(reading.variables, changed), reading.frequencies) if changed else reading


def _filled(values: np.ndarray, limits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Upper limits drawn from their Kaplan-Meier distribution, given that each lay above its row's value."""
    reached = values == limits
    if not reached.any() or np.isfinite(limits[~reached]).any():
        return limits
    times, ended = np.unique(limits[reached], return_counts=True)
    later = values.size - np.searchsorted(np.sort(values, axis=None), times, side="right")
    survival = np.r_[1.0, np.cumprod(later / (later + ended))]
    level = (1 - rng.random(values.shape)) * survival[np.searchsorted(times, values, side="right")]
    drawn = np.r_[times, np.inf][np.searchsorted(-survival[1:], -level, side="right")]
    return np.where(reached, limits, drawn)
