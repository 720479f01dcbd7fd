"""The arrays of data that a model holds, to tell whether two models are the same, or differ by a change of scale."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.sharedvar import TensorSharedVariable
from pytensor.tensor.variable import TensorConstant

from ppl_em.reader.variables import Variables


def _arrays(model: Any) -> dict[Any, np.ndarray]:
    outputs = [*model.basic_RVs, *model.deterministics, *map(model.rvs_to_values.get, model.observed_RVs)]
    return {
        leaf: np.asarray(leaf.data if isinstance(leaf, TensorConstant) else leaf.get_value(borrow=True))
        for leaf in graph_inputs(outputs)
        if isinstance(leaf, TensorConstant | TensorSharedVariable)
    }


def fingerprint(model: Any) -> str:
    digest = hashlib.sha256(repr(list(model.named_vars)).encode())
    for array in _arrays(model).values():
        digest.update(repr(array.shape).encode() + array.tobytes())
    return digest.hexdigest()


def rescaled(longer: Variables, shorter: Variables) -> Variables:
    """A model on more rows, with the centring and scaling that it has on just the leading ones.

    This is a guess, for the caller to check: each array is given the affine map that restores those rows.
    """
    pairs = zip(_arrays(longer.model).items(), _arrays(shorter.model).values(), strict=False)
    data = {leaf: _restored(array, wanted) for (leaf, array), wanted in pairs if array.dtype.kind == "f"}
    observations = [
        replace(site, values=_restored(site.values, other.values)) if site.values.dtype.kind == "f" else site
        for site, other in zip(longer.observations, shorter.observations, strict=False)
    ]
    data |= {site.distribution: site.values for site in observations if site.distribution in longer.data}
    return replace(longer, data=longer.data | data, observations=observations, _densities={})


def _restored(array: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    if array.shape == wanted.shape:
        return wanted
    grown = np.flatnonzero(np.subtract(array.shape, wanted.shape)) if array.ndim == wanted.ndim else np.zeros(0, int)
    if len(grown) != 1 or array.shape[grown[0]] < wanted.shape[grown[0]]:
        return array
    moved, wanted = np.moveaxis(array, grown[0], 0), np.moveaxis(wanted, grown[0], 0)
    table, targets = moved.reshape(len(moved), -1).copy(), wanted.reshape(len(wanted), -1)
    design = np.column_stack([np.ones(len(table)), table])
    for column, target in enumerate(targets.T):
        # A column by itself; where it is switched on, as by a flag; or with the others, as a centred square needs.
        own = design[:, [0, column + 1]]
        for terms in (own, own * (own[:, 1:] != 0), design):
            known = terms[: len(target)]
            if np.array_equal(table[: len(target), column], target) or not np.isfinite(known.sum() + target.sum()):
                break
            fitted = terms @ np.linalg.lstsq(known, target)[0]
            if np.allclose(fitted[: len(target)], target, rtol=0, atol=1e-10 * np.abs(target).max()):
                table[:, column] = fitted
                break
    return np.moveaxis(table.reshape(moved.shape), 0, grown[0])
