"""Zero-inflated count regression: some rows are always zero, and the rest are counts that may be zero too."""

from typing import Literal

import numpy as np
import pandas as pd
import pymc as pm
from ppl_em.models._options import check_option

from ppl_em import columns

Family = Literal["poisson", "negative_binomial"]


def model(
    data: pd.DataFrame,
    *,
    response: str | None = None,
    covariates: list[str] | None = None,
    zero_covariates: list[str] | None = None,
    family: Family = "poisson",
) -> pm.Model:
    """
    Parameters
    ----------
    response
        The column of counts; by default the one that is no covariate, or else `y`.
    covariates
        The columns in the log of the mean count; all the others by default.
    zero_covariates
        The columns in the log odds of being always zero; the same as `covariates` by default.
    family
        The distribution of the counts.
    """
    check_option("family", family, Family)
    response, covariates = columns.regression(data, response, covariates, besides=zero_covariates or [])
    data = columns.with_covariates(data, [*covariates, *(zero_covariates or [])])
    y = columns.counts(data, response, missing=True)
    design, terms, size = columns.design(data, covariates)
    zero_design, zero_terms, zero_size = columns.design(
        data, covariates if zero_covariates is None else zero_covariates
    )
    typical = np.log(np.nanmean(y) + 0.5) * np.eye(len(terms))[0]
    with pm.Model(coords={"term": terms, "zero_term": zero_terms}) as zero_inflated:
        count_coef = pm.Normal("count_coef", typical, 2.5 / size, dims="term")
        zero_coef = pm.Normal("zero_coef", 0, 2.5 / zero_size, dims="zero_term")
        always_zero, mean = pm.math.sigmoid(zero_design @ zero_coef), pm.math.exp(design @ count_coef)
        if family == "poisson":
            z = pm.Bernoulli("z", always_zero, shape=len(y))
            pm.Poisson("y", (1 - z) * mean, observed=y)
        else:
            shape = pm.Gamma("shape", 1.5, 0.02)
            pm.ZeroInflatedNegativeBinomial("y", psi=1 - always_zero, mu=mean, alpha=shape, observed=y)
        pm.Deterministic("share_always_zero", always_zero.mean())
    return zero_inflated


def example() -> pd.DataFrame:
    """500 simulated counts, about a third of them always zero."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=500)
    return pd.DataFrame({"x": x, "y": rng.poisson(np.exp(1 + 0.4 * x)) * (rng.logistic(size=500) > -0.8 - 0.6 * x)})
