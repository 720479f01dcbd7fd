"""ABO blood groups: allele frequencies from phenotype counts, under Hardy-Weinberg equilibrium.

Group A hides the genotypes AA and AO, and group B hides BB and BO.
"""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from ppl_em import Merged, columns

GROUPS = ["A", "B", "AB", "O"]


def _counts(data: pd.DataFrame, phenotype: str | None) -> np.ndarray:
    """The number of people in each group."""
    if phenotype is None and not columns.has(data, "phenotype"):
        if len(data) == 1 and len(data.columns) > 1:
            return columns.table_of(data[[columns.find(data, group) for group in GROUPS]], 4)
        if len(data.columns) == 1 and pd.api.types.is_numeric_dtype(data.iloc[:, 0]):
            return columns.table_of(data, 4)
    phenotype = phenotype or (data.columns[0] if len(data.columns) == 1 else "phenotype")
    codes, labels = columns.levels(data, phenotype)
    groups = pd.Index(GROUPS).get_indexer([label.upper() for label in labels])[codes]
    columns.refuse(data[columns.find(data, phenotype)], groups < 0, "A, B, AB or O")
    # A table with one row for each group holds counts, whatever their column is called.
    if columns.has(data, "count") or (len(data) == len(labels) and len(data.columns) > 1):
        counted = columns.single(data, "count" if columns.has(data, "count") else None, "weights", [phenotype])
        return np.bincount(groups, columns.counts(data, counted), 4).astype(int)
    return np.bincount(groups, minlength=4)


def model(data: pd.DataFrame, *, phenotype: str | None = None) -> pm.Model:
    """
    Parameters
    ----------
    phenotype
        The column of blood groups, `phenotype` by default. A row is one person, unless it has a count beside it.
        Four counts alone are those of A, B, AB and O.
    """
    counts = _counts(data, phenotype)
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
