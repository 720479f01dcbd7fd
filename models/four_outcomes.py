"""Four outcomes with the probabilities (2 - θ)/4, (1 - θ)/4, (1 + θ)/4 and θ/4: a latent split of counts.

The likelihood equation is a cubic. Splitting the first outcome into parts with the probabilities (1 - θ)/4 and
1/4, and the third into θ/4 and 1/4, makes it linear.
"""

import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from ppl_em import Merged
from ppl_em.columns import table_of


def model(data: pd.DataFrame) -> pm.Model:
    counts = table_of(data, 4)
    with pm.Model() as four_outcomes:
        theta = pm.Beta("theta", 1, 1)
        cells = pt.stack([1 - theta, 1, 1 - theta, theta, 1, theta]) / 4
        z = pm.Multinomial("z", n=counts.sum(), p=cells)
        Merged("y", z, into=[0, 0, 1, 2, 2, 3], observed=counts)
    return four_outcomes


def example() -> pd.DataFrame:
    """The counts of `linkage`, which this model fits badly."""
    return pd.DataFrame({"count": [125, 18, 20, 34]})
