"""What `mixture` and `hidden_markov` share: observed columns whose distribution depends on a latent state."""

from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
from ppl_em.models._options import check_option

from ppl_em import columns as take

Family = Literal[
    "normal", "student_t", "lognormal", "gamma", "exponential", "poisson", "negative_binomial", "bernoulli"
]
Covariance = Literal["full", "tied", "diagonal", "spherical"]

_READERS = {
    "normal": take.numbers,
    "student_t": take.numbers,
    "exponential": take.nonnegative,
    "lognormal": take.positive,
    "gamma": take.positive,
    "poisson": take.counts,
    "negative_binomial": take.counts,
    "bernoulli": take.binary,
}


def observe(data: pd.DataFrame, names: list[str], z: Any, state: str, family: Family, covariance: Covariance) -> None:
    """Add the columns as `y`, given `z`, with parameters along the dim `state`. Empty cells are missing."""
    check_option("family", family, Family)
    check_option("covariance", covariance, Covariance)
    y = np.column_stack([_READERS[family](data, name, missing=True) for name in names])
    dims: tuple[str, ...] = (state,)
    if len(names) == 1:
        y = y[:, 0]
    else:
        pm.modelcontext(None).add_coords({"column": names, "column_": names})
        dims = (state, "column")
    centre, spread = take.centre_and_spread(np.log(y) if family == "lognormal" else y)
    if family == "bernoulli":
        pm.Bernoulli("y", pm.Beta("p", 1, 1, dims=dims)[z], observed=y)
    elif family in ("normal", "student_t", "lognormal"):
        mu = pm.Normal("mu", centre, 3 * spread, dims=dims)
        if family == "normal" and len(names) > 1 and covariance in ("full", "tied"):
            own: tuple[str, ...] = (state,) if covariance == "full" else ()
            # With these degrees of freedom the density vanishes at a singular matrix, and is nearly flat elsewhere.
            cov = pm.Wishart("cov", len(names) + 2, np.diag(spread**2), dims=(*own, "column", "column_"))
            pm.MvNormal("y", mu[z], cov[z] if own else cov, observed=y)
        else:
            own = {"tied": dims[1:], "spherical": dims[:1]}.get(covariance, dims)
            sigma = pm.LogNormal(
                "sigma", np.log(spread if "column" in own else np.mean(spread)) - 1, 1.5, dims=own or None
            )
            scale = sigma if covariance == "tied" else sigma[z] if own == dims else sigma[z][:, None]
            if family == "student_t":
                pm.StudentT("y", nu=pm.Gamma("nu", 2, 0.1), mu=mu[z], sigma=scale, observed=y)
            else:
                (pm.Normal if family == "normal" else pm.LogNormal)("y", mu[z], scale, observed=y)
    else:
        mean = pm.Exponential("rate" if family == "poisson" else "mean", 0.2 / np.maximum(centre, spread), dims=dims)
        if family == "poisson":
            pm.Poisson("y", mean[z], observed=y)
        elif family == "exponential":
            pm.Exponential("y", scale=mean[z], observed=y)
        else:
            shape = pm.Gamma("shape", 1.5, 0.02, dims=dims)
            if family == "gamma":
                pm.Gamma("y", shape[z], (shape / mean)[z], observed=y)
            else:
                pm.NegativeBinomial("y", mu=mean[z], alpha=shape[z], observed=y)


def simulated(z: np.ndarray, family: Family, rng: np.random.Generator) -> pd.DataFrame:
    """Example data for a family, given states 0 and 1."""
    if family == "bernoulli":
        return pd.DataFrame({f"item{j}": rng.binomial(1, np.where(z, 0.8, 0.2)) for j in range(1, 6)})
    mean = np.where(z, 20.0, 4.0)
    draws = {
        "normal": lambda: rng.normal(mean, np.where(z, 4.0, 2.5)),
        "student_t": lambda: mean + 2.5 * rng.standard_t(4, len(z)),
        "lognormal": lambda: rng.lognormal(np.log(mean), 0.35),
        "gamma": lambda: rng.gamma(8, mean / 8),
        "exponential": lambda: rng.exponential(mean**2 / 8),
        "poisson": lambda: rng.poisson(mean),
        "negative_binomial": lambda: rng.negative_binomial(10, 10 / (10 + mean)),
    }
    return pd.DataFrame({"y": draws[family]()})
