"""Raters who disagree (Dawid and Skene): each item's true class, and each rater's matrix of errors.

The data are long, with one row for each rating. The prior leans a little towards correct ratings, which
settles which class goes by which label.
"""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from ppl_em.models._options import shares

from ppl_em import columns


def model(data: pd.DataFrame, *, item: str = "item", rater: str = "rater", label: str = "label") -> pm.Model:
    """
    Parameters
    ----------
    item
        The column that says what was rated.
    rater
        The column that says who rated it.
    label
        The column of ratings.
    """
    rated, items = columns.levels(data, item, most=np.inf)
    who, people = columns.levels(data, rater, most=np.inf)
    said, classes = columns.levels(data, label, missing=True, least=2)
    with pm.Model(coords={"item": items, "rater": people, "class": classes, "label": classes}) as raters:
        share = shares("share", "class")
        confusion = pm.Dirichlet("confusion", 1 + np.eye(len(classes)), dims=("rater", "class", "label"))
        z = pm.Categorical("z", share, dims="item")
        # PyTensor looks through an index that is a NumPy array one element at a time.
        pm.Categorical("y", confusion[pt.constant(who), z[pt.constant(rated)]], observed=said)
        pm.Deterministic("accuracy", (pt.diagonal(confusion, axis1=1, axis2=2) * share).sum(axis=1), dims="rater")
    return raters


def example() -> pd.DataFrame:
    """200 simulated items in three classes, rated by five raters of falling accuracy."""
    rng = np.random.default_rng(1)
    truth, accuracy = rng.choice(3, (200, 1), p=[0.45, 0.35, 0.2]), [0.85, 0.8, 0.75, 0.7, 0.6]
    said = np.where(rng.random((200, 5)) < accuracy, truth, (truth + rng.integers(1, 3, (200, 5))) % 3)
    item, rater = np.indices(said.shape).reshape(2, -1)
    return pd.DataFrame(
        {
            "item": item + 1,
            "rater": np.array(list("ABCDE"))[rater],
            "label": np.array(["cat", "dog", "fox"])[said.ravel()],
        }
    )
