"""Performance measures with their Monte Carlo errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

# An estimate on a bound stops this short of it, so an interval that reaches the bound covers a truth there.
_TOUCHING = 1e-9


@dataclass(frozen=True)
class Sample:
    """One method's results at one size, as (replications, quantities) arrays that are NaN where it gave nothing."""

    truth: np.ndarray
    estimate: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    records: pd.DataFrame

    @classmethod
    def of(cls, records: Sequence[dict[str, Any]], truth: np.ndarray) -> "Sample":
        nothing = [np.nan] * len(truth)
        estimate = np.array([record.get("estimate", nothing) for record in records])
        lower, upper = np.array([record.get("bounds") or [nothing] * 2 for record in records]).swapaxes(0, 1)
        blank = {"failure": "", "caution": "", "passes": np.nan, "seconds": np.nan}
        return cls(truth, estimate, lower, upper, pd.DataFrame([blank | own for own in records], columns=list(blank)))

    @property
    def has_interval(self) -> np.ndarray:
        return ~(np.isnan(self.lower) | np.isnan(self.upper))

    @property
    def covers(self) -> np.ndarray:
        """False also where there is no interval."""
        slack = _TOUCHING * np.where(np.isfinite(self.upper - self.lower), np.abs(self.upper - self.lower), 0)
        return (self.lower - slack <= self.truth) & (self.truth <= self.upper + slack)

    @property
    def width(self) -> np.ndarray:
        """NaN also where an interval has no end."""
        return np.where(np.isfinite(self.upper - self.lower), self.upper - self.lower, np.nan)


def mean_and_error(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Down the first axis, over the values that are not NaN."""
    count = (~np.isnan(values)).sum(axis=0)
    mean = np.nansum(values, axis=0) / count
    return mean, np.where(count > 1, np.sqrt(np.nansum((values - mean) ** 2, axis=0) / (count - 1) / count), np.nan)


def share_and_error(events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    share = mean_and_error(1.0 * events)[0]
    return share, np.sqrt(share * (1 - share) / (~np.isnan(1.0 * events)).sum(axis=0))


def scores(sample: Sample, identified: np.ndarray, gives_intervals: np.ndarray) -> dict[str, np.ndarray]:
    """Columns over the quantities. Those that the data cannot determine get no measure of accuracy."""
    estimated = np.isfinite(sample.estimate)
    error = np.where(estimated, sample.estimate - sample.truth, np.nan)
    square, square_error = mean_and_error(error**2)
    accuracy = {
        "bias": mean_and_error(error),
        "rmse": (np.sqrt(square), np.where(square > 0, square_error / (2 * np.sqrt(square)), square_error)),
    }
    of_intervals = {
        "coverage": share_and_error(sample.covers),
        "coverage_if_given": share_and_error(np.where(sample.has_interval, sample.covers, np.nan)),
        "width": mean_and_error(sample.width),
        "no_interval": share_and_error(~sample.has_interval),
        "unbounded": share_and_error(sample.has_interval & np.isnan(sample.width)),
    }
    passes = sample.records["passes"].to_numpy(float)[:, None]
    groups = [
        (accuracy, identified),
        (of_intervals, identified & gives_intervals),
        ({"failure_rate": share_and_error(~estimated), "passes": mean_and_error(passes)}, np.ones_like(identified)),
    ]
    return {
        label: np.where(shown, column, np.nan)
        for measures, shown in groups
        for name, pair in measures.items()
        for label, column in zip((name, f"{name}_mcse"), pair, strict=True)
    }
