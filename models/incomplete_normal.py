"""A multivariate Normal with empty cells, missing at random. No row needs to be complete."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from ppl_em import columns as take


def model(data: pd.DataFrame, *, columns: list[str] | None = None) -> pm.Model:
    """
    Parameters
    ----------
    columns
        The columns to model; all of them by default.
    """
    names = take.chosen(data, columns)
    y = np.column_stack([take.numbers(data, name, missing=True) for name in names])
    centre, spread = take.centre_and_spread(y)
    with pm.Model(coords={"column": names, "column_": names}) as incomplete_normal:
        mu = pm.Normal("mu", centre, 3 * spread, dims="column")
        cov = pm.Wishart("cov", len(names) + 2, np.diag(spread**2), dims=("column", "column_"))
        pm.MvNormal("y", mu, cov, observed=y)
        sd = pm.Deterministic("sd", pt.sqrt(pt.diagonal(cov)), dims="column")
        pm.Deterministic("correlation", cov / pt.outer(sd, sd), dims=("column", "column_"))
    return incomplete_normal


def example() -> pd.DataFrame:
    """250 simulated rows of three correlated measures, with a fifth of the cells empty."""
    rng = np.random.default_rng(1)
    y = rng.multivariate_normal([170, 70, 80], [[80, 50, 20], [50, 140, 70], [20, 70, 90]], 250)
    return pd.DataFrame(np.where(rng.random(y.shape) < 0.2, np.nan, y), columns=["height", "weight", "waist"])
