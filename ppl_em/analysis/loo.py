"""Leave-one-out cross-validation by unit, with frequencies honoured."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ppl_em.bayes import pointwise
from ppl_em.likelihood.problem import Problem
from ppl_em.reader.reading import Reading


def log_likelihood_group(reading: Reading, draws: np.ndarray) -> xr.Dataset | None:
    """A column for each unit, if that is small enough to store."""
    order = pointwise.unit_order(reading.problem)
    if order is None or len(order) * draws[..., 0].size > pointwise.BLOCK:
        return None
    columns = np.concatenate([block for block, _ in pointwise.blocks(reading.problem, draws)], axis=-1)[..., order]
    coords = dict(zip(("chain", "draw", "unit"), map(np.arange, columns.shape), strict=True))
    return xr.Dataset({reading.variables.observations[0].name: (tuple(coords), columns)}, coords)


def loo(problem: Problem, draws: np.ndarray, relative_efficiency: float) -> Any:
    """ArviZ's result, from each distinct unit once. Its pointwise arrays have their `frequency` as a coordinate."""
    import arviz_stats

    results, fitted, frequencies = [], [], []
    for block, frequency in pointwise.blocks(problem, draws):
        group = xr.Dataset({"y": (("chain", "draw", "unit"), block)})
        with warnings.catch_warnings(action="ignore"):
            tree = xr.DataTree.from_dict({"log_likelihood": group})
            results.append(arviz_stats.loo(tree, pointwise=True, reff=relative_efficiency))
        top = block.max(axis=(0, 1))
        fitted.append(top + np.log(np.exp(block - top).mean(axis=(0, 1))))
        frequencies.append(frequency)
    frequency = np.concatenate(frequencies)
    elpd, pareto_k = (
        xr.DataArray(np.concatenate([getattr(r, name) for r in results]), {"frequency": ("unit", frequency)}, "unit")
        for name in ("elpd_i", "pareto_k")
    )
    total, units = float(frequency @ elpd.values), frequency.sum()
    return replace(
        results[0],
        elpd=total,
        se=float(np.sqrt(frequency @ (elpd.values - total / units) ** 2)),
        p=float(frequency @ np.concatenate(fitted)) - total,
        n_data_points=round(units),
        warning=any(result.warning for result in results),
        elpd_i=elpd,
        pareto_k=pareto_k,
        **dict.fromkeys(("log_weights", "p_loo_i", "influence_pareto_k", "n_eff_i")),
    )
