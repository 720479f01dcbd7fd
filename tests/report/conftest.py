"""Comparisons with few draws, each saved once and shared."""

import datetime
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from ppl_em.models import four_outcomes, three_coins

import ppl_em

LABELS = ["<script>alert(1)</script>", "$\\x$|[a](b)_%", "很满意", "très bien"]


def awkward(data):
    """Two classes, under names and labels that no file format likes."""
    coords = {
        "kind": ["a/b", 2],
        "answer level ": LABELS,
        "day": pd.date_range("2024-01-01", periods=2),
        "mixed": [datetime.date(2024, 2, 29), None],
    }
    with pm.Model(coords=coords) as model:
        z = pm.Categorical("z", pm.Dirichlet("=share", np.ones(2), dims="kind"), shape=len(data))
        chances = pm.Dirichlet("p", np.ones(4), dims=("mixed", "answer level "))
        pm.Categorical("said", chances[z], observed=np.ma.masked_invalid(data["said"]))
        pm.Normal("height", pm.Normal("mu", 0, 10, dims="day")[z], 1, observed=data["身高"].to_numpy())
    return model


def awkward_table():
    rng, z = np.random.default_rng(0), np.arange(80) % 2
    said = np.where(np.arange(80) < 3, np.nan, rng.integers(0, 4, 80))
    return pd.DataFrame({"said": said, "身高": rng.normal(6 * z), "remark": "none", "n": [2] * 78 + [0, 0]})


INPUTS = {
    "four_outcomes": lambda: {"model": four_outcomes.model, "data": four_outcomes.example()},
    "three_coins": lambda: {"model": three_coins.model(three_coins.example())},
    "awkward": lambda: {"model": awkward, "data": awkward_table(), "weights": "n"},
}


class Saved(NamedTuple):
    comparison: ppl_em.Comparison
    folder: object

    def read(self, name):
        return (self.folder / name).read_text(encoding="utf-8")


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    @cache
    def by_name(name):
        comparison = ppl_em.compare(**INPUTS[name](), draws=100, chains=2)
        return Saved(comparison, comparison.save(tmp_path_factory.mktemp(name)).parent)

    return by_name
