"""A finite mixture: each row comes from one of several components, and which one is not seen."""

import numpy as np
import pandas as pd
import pymc as pm
from ppl_em.models._emissions import Covariance, Family, observe, simulated
from ppl_em.models._options import shares, state_labels

from ppl_em import columns as take


def model(
    data: pd.DataFrame,
    *,
    columns: list[str] | None = None,
    components: int = 2,
    family: Family = "normal",
    covariance: Covariance = "full",
) -> pm.Model:
    """
    Parameters
    ----------
    columns
        The columns to model; all of them by default.
    components
        The number of components.
    family
        The distribution of a column within a component.
    covariance
        For Normal columns: a matrix for each component, one for all, no correlations, or one variance for each
        component. With other families, the columns are independent within a component.
    """
    with pm.Model(coords={"component": state_labels("components", components)}) as mixture:
        weight = shares("weight", "component")
        z = pm.Categorical("z", weight, shape=len(data))
        observe(data, take.chosen(data, columns), z, "component", family, covariance)
    return mixture


def example(*, family: Family = "normal") -> pd.DataFrame:
    """300 simulated rows from two components, with the weights 0.35 and 0.65."""
    rng = np.random.default_rng(1)
    return simulated(rng.random(300) < 0.65, family, rng)
