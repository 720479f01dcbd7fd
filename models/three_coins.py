"""Three coins: a latent choice between two coins, of which only the tosses are seen.

Coin A shows heads with probability `pi`. On heads coin B is tossed (heads with probability `p`), otherwise coin
C (`q`). The parameters are identified, up to swapping B and C, from three tosses a trial.
"""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from ppl_em import columns


def model(data: pd.DataFrame, *, tosses: int = 1, column: str | None = None) -> pm.Model:
    """
    Parameters
    ----------
    tosses
        How often the chosen coin is tossed in each trial.
    column
        The column with each trial's number of heads.
    """
    name = columns.single(data, column, "column")
    heads = columns.binary(data, name) if tosses == 1 else columns.counts(data, name)
    columns.refuse(data[name], heads > tosses, f"a number of heads from 0 to {tosses}")
    with pm.Model() as three_coins:
        pi, p, q = pm.Beta("pi", 1, 1), pm.Beta("p", 1, 1), pm.Beta("q", 1, 1)
        z = pm.Bernoulli("z", pi, shape=len(heads))
        pm.Binomial("x", n=tosses, p=pt.where(z, p, q), observed=heads)
        pm.Deterministic("heads", pi * p + (1 - pi) * q)
    return three_coins


def example(*, tosses: int = 1) -> pd.DataFrame:
    """Ten single tosses or, for more tosses a trial, 200 trials simulated at (0.4, 0.8, 0.3)."""
    if tosses == 1:
        return pd.DataFrame({"heads": [1, 1, 0, 1, 0, 0, 1, 0, 1, 1]})
    rng = np.random.default_rng(1)
    return pd.DataFrame({"heads": rng.binomial(tosses, np.where(rng.random(200) < 0.4, 0.8, 0.3))})
