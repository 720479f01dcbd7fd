"""Latent classes: answers to categorical items are independent within each of several unseen classes.

An empty answer is missing at random. With covariates, class membership is a multinomial logit on them.
"""

import numpy as np
import pandas as pd
import pymc as pm
from ppl_em.models._options import shares, state_labels

from ppl_em import columns as take


def model(
    data: pd.DataFrame, *, columns: list[str] | None = None, classes: int = 2, covariates: list[str] | None = None
) -> pm.Model:
    """
    Parameters
    ----------
    columns
        The items, as numbers or text; by default, every column with 2 to 20 values that is no covariate.
    classes
        The number of classes.
    covariates
        Columns that predict the class. Their coefficients add up to zero over the classes.
    """
    data = take.with_covariates(data, covariates)
    items = take.items(data, columns, besides=covariates or [])
    with pm.Model(coords={"class": state_labels("classes", classes, least=2 if covariates else 1)}) as latent_class:
        if covariates:
            design, terms, size = take.design(data, covariates)
            latent_class.add_coord("term", terms)
            coef = pm.ZeroSumNormal("coef", sigma=2.5 / size[:, None], dims=("term", "class"))
            membership = pm.math.softmax(design @ coef, axis=1)
            pm.Deterministic("share", membership.mean(axis=0), dims="class")
        else:
            membership = shares("share", "class")
        z = pm.Categorical("z", membership, shape=len(data))
        for item in items:
            answers, levels = take.levels(data, item, missing=True, least=2)
            name = str(item).replace("/", "_").replace("::", "_")
            while f"p_{name}" in latent_class.named_vars:
                name += "_"
            latent_class.add_coord(f"{name}_level", levels)
            chances = shares(f"p_{name}", "class", f"{name}_level")
            pm.Categorical(f"y_{name}", chances[z], observed=answers)
    return latent_class


def example() -> pd.DataFrame:
    """600 simulated people in two classes, who answer four yes-or-no items and one with three levels."""
    rng = np.random.default_rng(1)
    keen = rng.random(600) < 0.4
    chances = {"votes": (0.4, 0.9), "donates": (0.15, 0.7), "volunteers": (0.1, 0.6), "petitions": (0.25, 0.8)}
    answers = {item: np.where(rng.random(600) < np.where(keen, p[1], p[0]), "yes", "no") for item, p in chances.items()}
    news = np.array(["rarely", "weekly", "daily"])[rng.binomial(2, np.where(keen, 0.7, 0.35))]
    return pd.DataFrame(answers | {"news": news})
