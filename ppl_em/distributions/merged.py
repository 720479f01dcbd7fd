"""Counts that are seen only after some of their cells have been added together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import Discrete
from pytensor.tensor.random.op import RandomVariable

from ppl_em.errors import ModelError


class MergedRV(RandomVariable):
    name = "merged"
    signature = "(c),(c,m)->(m)"
    dtype = "int64"
    _print_name = ("Merged", "\\operatorname{Merged}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, counts: np.ndarray, merging: np.ndarray, size: Any) -> np.ndarray:
        merged = (counts[..., None] * merging).sum(axis=-2)
        return merged if size is None else np.broadcast_to(merged, (*size, merged.shape[-1])).copy()


class Merged(Discrete):
    """The totals of a vector of counts: `y[..., j]` is the sum of `counts[..., i]` over `into[i] == j`.

    Parameters
    ----------
    counts
        The latent split, a `pm.Multinomial` variable. Cells lie along its last axis.
    into
        For each cell, the number of the observed total that it goes into.
    """

    rv_op = MergedRV()

    @classmethod
    def dist(cls, counts: Any, into: Sequence[int], **kwargs: Any) -> Any:
        counts, targets = pt.as_tensor_variable(counts), np.asarray(into)
        if targets.ndim != 1 or targets.dtype.kind not in "iu" or targets.min() < 0:
            raise ModelError(f"Merged needs `into` to be a list of whole numbers from 0, not {into}.")
        if counts.ndim == 0 or counts.type.shape[-1] not in (None, len(targets)):
            raise ModelError(
                f"Merged needs one entry of `into` for each cell of `{counts}`, but `into` has {len(targets)} "
                f"and `{counts}` has the shape {counts.type.shape}."
            )
        return super().dist([counts, np.eye(targets.max() + 1, dtype=int)[targets]], **kwargs)

    def support_point(rv: Any, size: Any, counts: Any, merging: Any) -> Any:
        return pt.zeros_like(rv) + _totals(counts, merging)

    def logp(value: Any, counts: Any, merging: Any) -> Any:
        return pt.switch(pt.eq(value, _totals(counts, merging)).all(axis=-1), np.float64(0), -np.inf)


def _totals(counts: Any, merging: Any) -> Any:
    return (counts[..., None] * merging).sum(axis=-2)
