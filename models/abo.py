"""ABO blood groups: allele frequencies from phenotype counts, under Hardy-Weinberg equilibrium.

Group A hides the genotypes AA and AO, and group B hides BB and BO.
"""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from ppl_em import DataError, Merged, columns

GROUPS = ["A", "B", "AB", "O"]


def model(data: pd.DataFrame, *, phenotype: str = "phenotype") -> pm.Model:
    """
    Parameters
    ----------
    phenotype
        The column of blood groups. A row is one person, unless it has a count beside it.
    """
    codes, labels = columns.levels(data, phenotype)
    if unknown := [label for label in labels if label.upper() not in GROUPS]:
        raise DataError(f"The column `{phenotype}` holds {unknown[0]!r}, where A, B, AB or O is needed.")
    # A table with one row for each group holds counts, whatever their column is called.
    is_table = columns.has(data, "count") or (len(data) == len(labels) and len(data.columns) > 1)
    counted = (
        columns.single(data, "count" if columns.has(data, "count") else None, "weights", [phenotype])
        if is_table
        else None
    )
    people = columns.counts(data, counted) if counted else None
    counts = np.bincount(np.array([GROUPS.index(label.upper()) for label in labels])[codes], people, 4).astype(int)
    coords = {"allele": ["A", "B", "O"], "genotype": ["AA", "AO", "BB", "BO", "AB", "OO"], "group": GROUPS}
    with pm.Model(coords=coords) as abo:
        frequency = pm.Dirichlet("frequency", np.ones(3), dims="allele")
        a, b, o = frequency[0], frequency[1], frequency[2]
        genotypes = pt.stack([a * a, 2 * a * o, b * b, 2 * b * o, 2 * a * b, o * o])
        z = pm.Multinomial("z", n=counts.sum(), p=genotypes, dims="genotype")
        Merged("y", z, into=[0, 0, 1, 1, 2, 3], observed=counts, dims="group")
        pm.Deterministic("heterozygosity", 1 - (frequency**2).sum())
    return abo


def example() -> pd.DataFrame:
    """521 peptic ulcer patients: Clarke et al. (1959), British Medical Journal 1(5122), 603."""
    return pd.DataFrame({"phenotype": GROUPS, "count": [186, 38, 13, 284]})
