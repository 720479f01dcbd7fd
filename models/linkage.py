"""Genetic linkage: four phenotypes with the probabilities (2 + θ)/4, (1 - θ)/4, (1 - θ)/4 and θ/4.

The first phenotype hides two cells, with the probabilities 1/2 and θ/4.
"""

import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from ppl_em import Merged
from ppl_em.columns import table_of


def model(data: pd.DataFrame) -> pm.Model:
    counts = table_of(data, 4)
    with pm.Model() as linkage:
        theta = pm.Beta("theta", 1, 1)
        cells = pt.stack([2, theta, 1 - theta, 1 - theta, theta]) / 4
        z = pm.Multinomial("z", n=counts.sum(), p=cells)
        Merged("y", z, into=[0, 0, 1, 2, 3], observed=counts)
    return linkage


def example() -> pd.DataFrame:
    """Rao's 197 animals, as in Dempster, Laird and Rubin (1977), J. R. Statist. Soc. B 39, 1-38."""
    return pd.DataFrame({"count": [125, 18, 20, 34]})
