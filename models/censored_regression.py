"""Censored regression: in some rows the response is known only to lie beyond the value recorded."""

from typing import Literal

import numpy as np
import pandas as pd
import pymc as pm
from ppl_em.models._options import check_option

from ppl_em import columns

Family = Literal["normal", "lognormal", "exponential"]
Side = Literal["right", "left"]


def model(
    data: pd.DataFrame,
    *,
    response: str | None = None,
    event: str = "event",
    covariates: list[str] | None = None,
    family: Family = "normal",
    side: Side = "right",
) -> pm.Model:
    """
    Parameters
    ----------
    response
        The column of values; by default the one that is no covariate, or else `y`.
    event
        The column that is 1 where the value was seen, and 0 where it was censored.
    covariates
        The columns that explain the response; all the others by default.
    family
        The covariates act on the Normal's mean, the lognormal's log median, or the exponential's log mean.
    side
        Where a censored value really lies: to the right of the record, or to the left.
    """
    check_option("family", family, Family)
    check_option("side", side, Side)
    response, covariates = columns.regression(data, response, covariates, besides=[event])
    data = columns.with_covariates(data, covariates)
    y = columns.numbers(data, response) if family == "normal" else columns.positive(data, response)
    limit = np.where(columns.binary(data, event) == 1, np.inf if side == "right" else -np.inf, y)
    design, terms, size = columns.design(data, covariates)
    centre, spread = columns.centre_and_spread(y if family == "normal" else np.log(y))
    with pm.Model(coords={"term": terms}) as censored_regression:
        coef = pm.Normal("coef", centre * np.eye(len(terms))[0], 5 * spread / size, dims="term")
        if family == "exponential":
            uncensored = pm.Exponential.dist(scale=pm.math.exp(design @ coef))
        else:
            sigma = pm.Gamma("sigma", 2, 1 / spread)
            uncensored = (pm.Normal if family == "normal" else pm.LogNormal).dist(design @ coef, sigma)
        pm.Censored(
            "y",
            uncensored,
            lower=limit if side == "left" else None,
            upper=limit if side == "right" else None,
            observed=y,
        )
    return censored_regression


def example() -> pd.DataFrame:
    """200 simulated values on the line 10 + 2x, censored above 13."""
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 2, 200)
    y = rng.normal(10 + 2 * x, 1.5)
    return pd.DataFrame({"x": x, "y": np.minimum(y, 13), "event": (y < 13).astype(int)})
