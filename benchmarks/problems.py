"""Simulated problems, each with our model and one start for everyone."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from ppl_em.models import hidden_markov, mixture


class Problem(NamedTuple):
    """`kind` is "normal", "multivariate", "classes" or "chain", and `y` is (rows, columns)."""

    name: str
    kind: str
    y: np.ndarray
    model: Any
    init: dict[str, Any]

    @property
    def states(self) -> int:
        return len(next(iter(self.init.values())))


def normal_mixture(rows: int, columns: int, states: int, separation: float, seed: int = 0) -> Problem:
    """Neighbouring centres are `separation` standard deviations apart."""
    rng = np.random.default_rng(seed)
    centres = separation * (np.arange(states)[:, None] if columns == 1 else np.eye(states, columns) / np.sqrt(2))
    y = rng.normal(centres[rng.integers(states, size=rows)])
    start = rng.normal(centres, 0.5 / np.sqrt(columns))
    spreads = {"sigma": np.ones(states)} if columns == 1 else {"cov": np.tile(np.eye(columns), (states, 1, 1))}
    return Problem(
        f"{rows:,} x {columns}, {states} Normals {separation:g} sds apart",
        "normal" if columns == 1 else "multivariate",
        y,
        mixture.model(pd.DataFrame(y).rename(columns=str), components=states),
        {"weight": np.ones(states) / states, "mu": start[:, 0] if columns == 1 else start} | spreads,
    )


def latent_classes(rows: int, items: int, states: int, contrast: float, seed: int = 0) -> Problem:
    """Each class says yes to each item with a chance `contrast` above or below a half."""
    rng = np.random.default_rng(seed)
    signs = rng.choice([-1, 1], (states, items))
    y = rng.binomial(1, 0.5 + contrast * signs[rng.integers(states, size=rows)])
    with pm.Model() as model:
        z = pm.Categorical("z", pm.Dirichlet("weight", np.ones(states)), shape=rows)
        pm.Bernoulli("y", pm.Beta("p", 1, 1, shape=(states, items))[z], observed=y)
    init = {"weight": np.ones(states) / states, "p": 0.5 + contrast * signs * rng.uniform(0, 1, signs.shape)}
    return Problem(f"{rows:,} x {items} binary, {states} classes at 0.5 ± {contrast:g}", "classes", y, model, init)


def chain(steps: int, separation: float, seed: int = 0) -> Problem:
    rng, means = np.random.default_rng(seed), separation * np.arange(4)
    y = rng.normal(means[np.cumsum((rng.random(steps) < 0.1) * rng.integers(1, 4, steps)) % 4])[:, None]
    return Problem(
        f"a chain of {steps:,}, 4 Normal states {separation:g} sds apart",
        "chain",
        y,
        hidden_markov.model(pd.DataFrame({"y": y[:, 0]}), states=4),
        {"initial": np.ones(4) / 4, "transition": 0.1 + 0.6 * np.eye(4), "mu": means + 0.5, "sigma": np.ones(4)},
    )
