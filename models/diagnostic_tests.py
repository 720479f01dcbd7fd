"""Diagnostic tests with no gold standard: each test's sensitivity and specificity, and the prevalence.

The tests err independently, given the true condition. It takes three tests, or two tests in two populations of
different prevalence, to identify them. Of the two mirror solutions, the one kept has tests that beat chance.
"""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from ppl_em import columns as take


def model(data: pd.DataFrame, *, columns: list[str] | None = None, population: str | None = None) -> pm.Model:
    """
    Parameters
    ----------
    columns
        The tests, positive as 1 and negative as 0; all but `population` by default. An empty cell was not tested.
    population
        The column that says which population a row is from; by default one called `population`, if there is one.
    """
    population = population or ("population" if take.has(data, "population") else None)
    tests = take.chosen(data, columns, besides=[population])
    results = np.column_stack([take.binary(data, test, missing=True) for test in tests])
    member, populations = take.levels(data, population) if population else (np.zeros(len(data), int), ["all"])
    with pm.Model(coords={"test": tests, "population": populations}) as diagnostic_tests:
        prevalence = pm.Beta("prevalence", 1, 1, dims="population")
        sensitivity = pm.Beta("sensitivity", 1, 1, dims="test")
        specificity = pm.Beta("specificity", 1, 1, dims="test")
        youden = pm.Deterministic("youden", sensitivity + specificity - 1, dims="test")
        pm.Potential("better_than_chance", pt.switch(youden.sum() > 0, 0.0, -np.inf))
        ill = pm.Bernoulli("ill", prevalence[member], shape=len(data))
        pm.Bernoulli("y", pt.where(ill[:, None], sensitivity, 1 - specificity), observed=results)
    return diagnostic_tests


def example() -> pd.DataFrame:
    """800 simulated people with a prevalence of 0.3, each given three tests."""
    rng = np.random.default_rng(1)
    ill = rng.random((800, 1)) < 0.3
    positive = rng.random((800, 3)) < np.where(ill, [0.9, 0.8, 0.7], [0.15, 0.1, 0.05])
    return pd.DataFrame(positive.astype(int), columns=["antigen", "antibody", "culture"])
