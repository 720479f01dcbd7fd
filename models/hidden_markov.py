"""A hidden Markov model: rows are in time order, and each one's state depends on the state one step before.

An empty cell is a gap, over which the chain still moves on.
"""

from typing import Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from ppl_em.models._emissions import Covariance, Family, observe, simulated
from ppl_em.models._options import check_option, shares, state_labels

from ppl_em import MarkovChain
from ppl_em import columns as take

Initial = Literal["free", "stationary", "uniform"]


def model(
    data: pd.DataFrame,
    *,
    columns: list[str] | None = None,
    states: int = 2,
    family: Family = "normal",
    covariance: Covariance = "full",
    sequence: str | None = None,
    initial: Initial = "free",
) -> pm.Model:
    """
    Parameters
    ----------
    columns
        The columns to model; all but `sequence` by default.
    states
        The number of hidden states.
    family
        The distribution of a column within a state.
    covariance
        For Normal columns, as in `mixture`.
    sequence
        The column that says which sequence a row belongs to. The results list the sequences one after another.
    initial
        The distribution of each sequence's first state.
    """
    check_option("initial", initial, Initial)
    member = pd.factorize(take.levels(data, sequence, most=np.inf)[0])[0] if sequence else np.zeros(len(data), int)
    names, labels = take.chosen(data, columns, besides=[sequence]), state_labels("states", states, least=2)
    with pm.Model(coords={"state": labels, "next_state": labels}) as hidden_markov:
        fixed = {"stationary": "stationary", "uniform": np.ones(states) / states}
        first = shares("initial", "state") if initial == "free" else fixed[initial]
        transition = shares("transition", "state", "next_state")
        z = MarkovChain("z", initial=first, transition=transition, lengths=np.bincount(member))
        observe(data.iloc[np.argsort(member, kind="stable")], names, z, "state", family, covariance)
        pm.Deterministic("mean_stay", 1 / (1 - pt.diagonal(transition)), dims="state")
    return hidden_markov


def example(*, family: Family = "normal") -> pd.DataFrame:
    """300 simulated steps of a chain with two states, which stays where it is with probability 0.9."""
    rng = np.random.default_rng(1)
    return simulated(np.cumsum(rng.random(300) < 0.1) % 2 == 1, family, rng)
