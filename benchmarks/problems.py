"""Simulated problems, each as our model and as a peer's, with one start for both."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from hmmlearn.hmm import GaussianHMM
from ppl_em.models import hidden_markov, mixture
from sklearn.mixture import GaussianMixture


class Problem(NamedTuple):
    """`peer` fits for so many iterations, and `score` gives that fit's log likelihood."""

    name: str
    model: Any
    init: dict[str, Any]
    peer: Callable[[int], Any]
    score: Callable[[Any], float]


def normal_mixture(rows: int, columns: int, states: int, separation: float, rng: np.random.Generator) -> Problem:
    """Neighbouring centres are `separation` standard deviations apart."""
    centres = separation * (np.arange(states)[:, None] if columns == 1 else np.eye(states, columns) / np.sqrt(2))
    y = rng.normal(centres[rng.integers(states, size=rows)])
    weight, start, unit = (
        np.ones(states) / states,
        rng.normal(centres, 0.5 / np.sqrt(columns)),
        np.tile(np.eye(columns), (states, 1, 1)),
    )
    kind, precisions = ("spherical", np.ones(states)) if columns == 1 else ("full", unit)

    def peer(iterations: int) -> GaussianMixture:
        options = {
            "weights_init": weight,
            "means_init": start,
            "precisions_init": precisions,
            "init_params": "random_from_data",
        }
        return GaussianMixture(states, covariance_type=kind, max_iter=iterations, tol=0, reg_covar=0, **options).fit(y)

    return Problem(
        f"{rows:,} x {columns}, {states} Normals {separation:g} sds apart; scikit-learn",
        mixture.model(pd.DataFrame(y).rename(columns=str), components=states),
        {"weight": weight} | ({"mu": start[:, 0], "sigma": 1.0} if columns == 1 else {"mu": start, "cov": unit}),
        peer,
        lambda fitted: fitted.score(y) * rows,
    )


def chain(sequences: int, length: int, separation: float, rng: np.random.Generator) -> Problem:
    steps, means, lengths = sequences * length, separation * np.arange(4), [length] * sequences
    y = rng.normal(means[np.cumsum((rng.random(steps) < 0.1) * rng.integers(1, 4, steps)) % 4])[:, None]
    init = {"initial": np.ones(4) / 4, "transition": 0.1 + 0.6 * np.eye(4), "mu": means + 0.5, "sigma": 1.0}

    def peer(iterations: int) -> GaussianHMM:
        hmm = GaussianHMM(
            4, n_iter=iterations, tol=-np.inf, init_params="", implementation="scaling", covars_prior=0, min_covar=0
        )
        hmm.startprob_, hmm.transmat_ = init["initial"], init["transition"]
        hmm.means_, hmm.covars_ = means[:, None] + 0.5, np.ones((4, 1))
        return hmm.fit(y, lengths)

    table = pd.DataFrame({"y": y[:, 0], "sequence": np.arange(steps) // length})
    return Problem(
        f"{sequences:,} x {length:,} steps, 4 Normal states {separation:g} sds apart; hmmlearn",
        hidden_markov.model(table, states=4, sequence="sequence"),
        init,
        peer,
        lambda fitted: fitted.score(y, lengths),
    )
