"""What a fit says about the latent variables."""

from functools import reduce

import numpy as np
import pandas as pd
import xarray as xr

from ppl_em.analysis.datasets import as_index
from ppl_em.likelihood.latents.chain import Chain
from ppl_em.likelihood.latents.split import Split
from ppl_em.likelihood.quantities import scalar_labels
from ppl_em.reader.reading import Reading


def _array(reading: Reading, name: str, data: np.ndarray, states: np.ndarray | None = None) -> xr.DataArray:
    axes = reading.quantities.labelling.axes(name, data.shape if states is None else data.shape[:-1])
    axes |= {} if states is None else {f"{name}_state": states.tolist()}
    return xr.DataArray(data, {dim: as_index(labels) for dim, labels in axes.items()}, tuple(axes))


def latent_expectations(reading: Reading, values: np.ndarray) -> xr.Dataset:
    """State probabilities along a last axis or, for a split, expected counts; averaged, if `values` has rows."""
    arrays, problem, rows = {}, reading.problem, np.atleast_2d(values)
    for index, part in enumerate(problem.parts):
        points = (problem.coefficients(row)[index] for row in rows)
        if isinstance(part, Split) and part.latent:
            counts = reduce(np.add, map(part.expected_counts, points))
            arrays[part.latent] = _array(reading, part.latent, counts / len(rows))
        elif part.latents:
            joint = part.for_users(reduce(np.add, (part.posterior(at)[1] for at in points)) / len(rows))
            for latent in part.latents:
                states = np.unique(latent.by_state)
                marginal = np.tensordot(joint, latent.by_state[..., None] == states, axes=1)
                arrays[latent.name] = _array(reading, latent.name, latent.arranged(marginal), states)
    return xr.Dataset(arrays)


def thinned(draws: np.ndarray, cost: float) -> np.ndarray:
    """Evenly spaced draws: up to 400, and fewer if a pass costs much."""
    flat = draws.reshape(-1, draws.shape[-1])
    return flat[:: -(-len(flat) // int(np.clip(2e9 / cost, 20, 400)))]


def averaged_expectations(reading: Reading, draws: np.ndarray) -> xr.Dataset:
    return latent_expectations(reading, thinned(draws, reading.problem.cost))


def disagreeing_units(latent: xr.Dataset) -> pd.DataFrame:
    """For each unit, the state whose probability differs most between the two methods, largest difference first."""
    tables = [pd.DataFrame(columns=["state", "em", "posterior"])]
    for name, array in latent.items():
        if array.dims[-1] == f"{name}_state":
            em, posterior = array.values.reshape(2, -1, array.shape[-1])
            # Of two states that differ equally, the one that EM favours.
            state = (np.abs(em - posterior) + 1e-9 * em).argmax(axis=1)
            labels = scalar_labels(str(name), [array[dim].values for dim in array.dims[1:-1]])
            chosen = np.arange(len(state)), state
            columns = {"state": array[array.dims[-1]].values[state], "em": em[chosen], "posterior": posterior[chosen]}
            tables.append(pd.DataFrame(columns, labels))
    table = pd.concat(tables[1:] or tables)
    return table.iloc[np.argsort(-(table["em"] - table["posterior"]).abs().to_numpy(), kind="stable")]


def most_likely_states(reading: Reading, values: np.ndarray) -> xr.Dataset:
    """The jointly most likely states: for a chain, the Viterbi path."""
    arrays = {}
    for part, at in zip(reading.problem.parts, reading.problem.coefficients(values), strict=True):
        for latent in part.latents:
            best = (
                part.most_likely_path(at)
                if isinstance(part, Chain)
                else part.for_users(part.log_evidence(at).argmax(axis=1))
            )
            arrays[latent.name] = _array(reading, latent.name, latent.arranged(latent.by_state[best]))
    return xr.Dataset(arrays)
