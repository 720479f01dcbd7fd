"""A mixture of Normal linear regressions: each row follows one of several lines, and which one is not seen."""

import numpy as np
import pandas as pd
import pymc as pm
from ppl_em.models._options import shares, state_labels

from ppl_em import columns


def model(
    data: pd.DataFrame, *, response: str | None = None, covariates: list[str] | None = None, components: int = 2
) -> pm.Model:
    """
    Parameters
    ----------
    response
        The column to explain; by default the one that is no covariate, or else `y`.
    covariates
        The columns that explain it; all the others by default.
    components
        The number of lines.
    """
    response, covariates = columns.regression(data, response, covariates)
    data = columns.with_covariates(data, covariates)
    y = columns.numbers(data, response, missing=True)
    design, terms, size = columns.design(data, covariates)
    centre, spread = columns.centre_and_spread(y)
    with pm.Model(coords={"component": state_labels("components", components), "term": terms}) as regression_mixture:
        weight = shares("weight", "component")
        coef = pm.Normal("coef", centre * np.eye(len(terms))[0], 5 * spread / size, dims=("component", "term"))
        sigma = pm.LogNormal("sigma", np.log(spread) - 1, 1.5, dims="component")
        z = pm.Categorical("z", weight, shape=len(y))
        pm.Normal("y", (design * coef[z]).sum(axis=1), sigma[z], observed=y)
    return regression_mixture


def example() -> pd.DataFrame:
    """200 simulated points on the lines 1 + 2x and 12 - x/2."""
    rng = np.random.default_rng(1)
    x, steep = rng.uniform(0, 10, 200), rng.random(200) < 0.4
    return pd.DataFrame({"x": x, "y": rng.normal(np.where(steep, 1 + 2 * x, 12 - x / 2), 1.0)})
