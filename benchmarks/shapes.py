"""Data of shapes unlike the shipped examples, at any number of units."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm

type Simulate = Callable[[int, np.random.Generator], pd.DataFrame]


class Shape(NamedTuple):
    title: str
    model: str
    options: dict[str, Any]
    simulate: Simulate

    def table(self, units: int) -> pd.DataFrame:
        return self.simulate(units, np.random.default_rng(0))


def answers(items: int, classes: int) -> Simulate:
    def simulate(units: int, rng: np.random.Generator) -> pd.DataFrame:
        chances = rng.choice([0.15, 0.85], (classes, items))
        return pd.DataFrame(rng.binomial(1, chances[rng.integers(classes, size=units)])).add_prefix("q")

    return simulate


def ratings(units: int, rng: np.random.Generator) -> pd.DataFrame:
    item, truth = np.repeat(np.arange(units), 5), rng.integers(3, size=units)
    label = np.where(rng.random(len(item)) < 0.7, truth[item], rng.integers(3, size=len(item)))
    return pd.DataFrame({"item": item, "rater": rng.integers(200, size=len(item)), "label": label})


def gaps(units: int, rng: np.random.Generator) -> pd.DataFrame:
    y = rng.multivariate_normal(np.zeros(8), 0.5 + 0.5 * np.eye(8), units)
    return pd.DataFrame(np.where(rng.random(y.shape) < 0.2, np.nan, y)).add_prefix("x")


def lines(units: int, rng: np.random.Generator) -> pd.DataFrame:
    slopes, x = rng.normal(0, 2, (3, 5)), rng.normal(size=(units, 5))
    return pd.DataFrame(x).add_prefix("x").assign(y=rng.normal((x * slopes[rng.integers(3, size=units)]).sum(axis=1)))


def inflated(units: int, rng: np.random.Generator) -> pd.DataFrame:
    x = rng.normal(size=(units, 5))
    counts = rng.poisson(np.exp(1 + 0.2 * x.sum(axis=1))) * (rng.logistic(size=units) > x[:, 0] - 1)
    return pd.DataFrame(x).add_prefix("x").assign(y=counts)


def steps(units: int, rng: np.random.Generator) -> pd.DataFrame:
    states = np.cumsum((rng.random(units) < 0.1) * rng.integers(1, 10, units)) % 10
    return pd.DataFrame({"y": rng.normal(4.0 * states)})


SHAPES = [
    Shape("12 classes, 20 items", "latent_class", {"classes": 12}, answers(20, 12)),
    Shape("3 classes, 100 items", "latent_class", {"classes": 3}, answers(100, 3)),
    Shape("200 raters, 5 to an item", "raters", {}, ratings),
    Shape("8 columns, a fifth of cells missing", "incomplete_normal", {}, gaps),
    Shape("3 lines, 5 covariates", "regression_mixture", {"components": 3}, lines),
    Shape("zero-inflated, 5 covariates", "zero_inflated", {}, inflated),
    Shape("a chain of 10 states", "hidden_markov", {"states": 10}, steps),
]


def shifted(size: int) -> pd.DataFrame:
    return pd.DataFrame({"y": np.random.default_rng(0).normal(2.0 * (np.arange(size) > size / 3))})


def change_point(data: pd.DataFrame, *, sloped: bool = False) -> pm.Model:
    """One unit with a state for each row, which no shipped model has."""
    time = np.arange(len(data))
    with pm.Model() as model:
        is_late = (pm.DiscreteUniform("z", 1, len(data) - 1) <= time).astype(int)
        mean = pm.Normal("level", 0, 5, shape=2)[is_late]
        mean += pm.Normal("slope", 0, 5, shape=2)[is_late] * (time / len(data)) if sloped else 0
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=data["y"])
    return model
